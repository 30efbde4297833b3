//go:build linux

package drill_test

import (
	"fmt"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const denyAll = `
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec: {podSelector: {}, policyTypes: [Ingress, Egress]}
`

func TestLoadGetsPastNetworkPolicies(t *testing.T) {
	together(t, func(g *group) {
		g.run("behind a modelled proxy", func(t *testing.T) {
			path := variant(t, "web.yaml", "replicas: 3", "replicas: 1", "\n---\n", denyAll+"---\n")
			drillFile(t, path, "rollout", "--behind=ingress-nginx").mustPass(t)
		})
		g.run("on a standing cluster", func(t *testing.T) {
			s := deploy(t, "web.yaml")
			s.Kubectl(t, "-n", s.namespace, "scale", "deployment/web", "--replicas=1")
			s.publish(t)
			s.ApplyIn(t, s.namespace, denyAll)
			read(t, patiently(t, func() outcome { return finish(t, s.drill(t, "rollout", "--yes")) })).mustPass(t)
			testenv.Eventually(t, "drill's policies to go", func() error {
				if left := s.get(t, "networkpolicies", "{.metadata.name}"); left != "deny-all" {
					return fmt.Errorf("there are %s", left)
				}
				return nil
			})
		})
	})
}
