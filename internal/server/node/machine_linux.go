package node

import (
	"os"
	goruntime "runtime"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/evenkeel-project/evenkeel/internal/version"
)

const podsPerNode = 500

// machine is what a Node object tells about the host.
type machine struct {
	capacity corev1.ResourceList
	info     corev1.NodeSystemInfo
}

// inspectMachine leaves at zero whatever it cannot find out.
func inspectMachine(dataDir string) machine {
	var (
		system unix.Sysinfo_t
		disk   unix.Statfs_t
		uname  unix.Utsname
	)
	_, _, _ = unix.Sysinfo(&system), unix.Statfs(dataDir, &disk), unix.Uname(&uname)
	return machine{
		capacity: corev1.ResourceList{
			corev1.ResourceCPU: *resource.NewQuantity(int64(goruntime.NumCPU()), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(int64(system.Totalram)*int64(system.Unit),
				resource.BinarySI),
			corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(disk.Blocks)*disk.Bsize, resource.BinarySI),
			corev1.ResourcePods:             *resource.NewQuantity(podsPerNode, resource.DecimalSI),
		},
		info: corev1.NodeSystemInfo{
			OperatingSystem: goruntime.GOOS, Architecture: goruntime.GOARCH, OSImage: distribution(),
			KernelVersion:  unix.ByteSliceToString(uname.Release[:]),
			KubeletVersion: version.Kubernetes, ContainerRuntimeVersion: "evenkeel://" + version.Release,
		},
	}
}

func distribution() string {
	release, _ := os.ReadFile("/etc/os-release")
	for line := range strings.Lines(string(release)) {
		if name, found := strings.CutPrefix(line, "PRETTY_NAME="); found {
			return strings.Trim(name, "\"\n")
		}
	}
	return "Linux"
}
