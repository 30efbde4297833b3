package registry

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/columns"
)

// Table gives the columns that `kubectl get` shows, with one row of cells for each object.
func (r *Registry) Table(kind *kube.Kind, objects []Object) *metav1.Table {
	if version := r.definedVersion(kind); version != nil {
		return columns.Custom(version.AdditionalPrinterColumns).Table(objects)
	}
	return columns.For(kind.New()).Table(objects)
}
