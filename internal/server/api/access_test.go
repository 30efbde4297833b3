package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/pki"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const (
	accounts     = "/api/v1/namespaces/default/serviceaccounts"
	roles        = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles"
	roleBindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings"
	clusterRoles = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
	whoami       = "POST /apis/authentication.k8s.io/v1/selfsubjectreviews"
)

func binding(user, kind, role string) string {
	return fmt.Sprintf(`{metadata: {generateName: b-}, subjects: [{kind: User, name: %q}], roleRef: {kind: %s, name: %s}}`, user, kind, role)
}

// holding returns a user who has these rules in the namespace default.
func (a *testAPI) holding(name, rules string) *testAPI {
	a.create(roles, fmt.Sprintf(`{metadata: {name: %s}, rules: %s}`, name, rules))
	a.create(roleBindings, binding(name, "Role", name))
	return a.asUser(name)
}

func (a *testAPI) withToken(spec string) *testAPI {
	request := parsed[authenticationv1.TokenRequest](a.create(accounts+"/robot/token", `{spec: `+spec+`}`))
	return a.as(pki.Credential{Token: request.Status.Token})
}

func TestOnlyThisClustersCredentialsAreKnown(t *testing.T) {
	a, other := startAPI(t), startAPI(t)
	a.create(accounts, `{metadata: {name: robot}}`)
	other.create(accounts, `{metadata: {name: robot}}`)
	for _, credential := range []pki.Credential{
		{}, {Token: "junk"}, other.server.config.PKI.Admin, {Token: other.withToken(`{}`).config.BearerToken},
	} {
		a.as(credential).get("/version").want(401, "Unauthorized")
	}
	a.withToken(`{audiences: [elsewhere]}`).get("/version").want(401)
	a.withToken(`{}`).do(whoami, "", `{}`).want(201,
		"system:serviceaccount:default:robot", `"system:serviceaccounts:default"`)
}

func TestATokenDiesWithWhatItIsBoundTo(t *testing.T) {
	a := startAPI(t)
	const secrets, pod = "/api/v1/namespaces/default/secrets", `{metadata: {name: p}, spec: {serviceAccountName: robot, containers: [{name: c, image: i}]}}`
	for _, tt := range []struct{ path, name, object, spec string }{
		{accounts, "robot", `{metadata: {name: robot}}`, `{}`},
		{pods, "p", pod, `{boundObjectRef: {kind: Pod, name: p}}`},
		{secrets, "s", `{metadata: {name: s}}`, `{boundObjectRef: {kind: Secret, name: s}}`},
	} {
		a.create(tt.path, tt.object)
		robot := a.withToken(tt.spec)
		robot.get("/version").want(200)
		a.do("DELETE "+tt.path+"/"+tt.name, "", "").want(200)
		robot.get("/version").want(401)
		a.create(tt.path, tt.object) // the same name is not the same object
		robot.get("/version").want(401)
	}
	a.do("POST "+accounts+"/robot/token", yamlType, `{spec: {expirationSeconds: 5}}`).want(422)
	a.do("POST "+accounts+"/robot/token", yamlType, `{spec: {boundObjectRef: {kind: Pod, name: absent}}}`).want(404)
}

func TestATokenSecretIsFilledIn(t *testing.T) {
	a := startAPI(t)
	const secrets = "/api/v1/namespaces/default/secrets"
	a.create(secrets,
		`{metadata: {name: s, annotations: {kubernetes.io/service-account.name: robot}}, type: kubernetes.io/service-account-token}`)
	next := a.watch(secrets + "?watch=true")
	next().want(200, "ADDED").without("ca.crt")
	a.create(accounts, `{metadata: {name: robot}}`)
	next().want(200, "MODIFIED", "ca.crt")
	robot := a.as(pki.Credential{Token: string(parsed[corev1.Secret](a.get(secrets + "/s")).Data["token"])})
	robot.do(whoami, "", `{}`).want(201, "default:robot")
	a.do("DELETE "+secrets+"/s", "", "").want(200)
	robot.get("/version").want(401)
}

func TestRules(t *testing.T) {
	a := startAPI(t, func(c *Config) { c.Extra = map[string]http.Handler{"/api/private": http.NotFoundHandler()} })
	a.create(configMaps, `{metadata: {name: mine}}`)
	a.create(pods, scheduledPod)
	user := a.holding("u",
		`[{verbs: [get, list, patch], apiGroups: [""], resources: [configmaps], resourceNames: [mine, fresh]},
{verbs: [get], apiGroups: ["*"], resources: [pods, "*/exec"]}]`)

	user.get(configMaps + "/mine").want(200)
	user.get(configMaps + "?fieldSelector=metadata.name=mine").want(200)
	user.get(configMaps).want(403,
		`configmaps is forbidden: User "u" cannot list resource "configmaps" in API group "" in the namespace "default"`)
	user.get(configMaps + "/other").want(403)
	user.get(configMaps + "?watch=1&fieldSelector=metadata.name=mine").want(403)
	user.get("/api/v1/namespaces/kube-system/configmaps/mine").want(403)
	user.get(pods + "/p/log").want(403)
	user.get(pods+"/p/exec?command=cat&stdout=true").want(403, "cannot create")
	user.do("PATCH "+configMaps+"/fresh?fieldManager=m", applyType, `{apiVersion: v1, kind: ConfigMap}`).want(403,
		"cannot create")
	user.get("/api/private").want(403) // although discovery's role covers /api/*

	const canI = "POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews" // API-16
	user.do(canI, yamlType, `{spec: {resourceAttributes: {verb: get, resource: pods, namespace: default}}}`).want(201,
		`"allowed":true`)
	user.do(canI, yamlType, `{spec: {resourceAttributes: {verb: get, resource: pods}}}`).want(201, `"allowed":false`)

	user.get(configMaps, "Impersonate-User", pki.AdminUser).want(403, "cannot impersonate")
	a.get(configMaps, "Impersonate-User", "u").want(403, `User "u" cannot list`)
	a.get(configMaps, "Impersonate-Group", "g").want(400)
}

func TestNobodyGrantsWhatTheyDoNotHold(t *testing.T) {
	a := startAPI(t)
	const manage = `{verbs: [create, patch], apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings]}`
	user := a.holding("u", `[`+manage+`, {verbs: [get], apiGroups: [""], resources: [pods]}]`)
	role := func(resource string) string {
		return `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{verbs: [get], apiGroups: [""], resources: [` + resource + `]}]}`
	}
	const refusal = "attempting to grant RBAC permissions not currently held"
	user.do("POST "+roles, yamlType, role("secrets")).want(403, refusal, "secrets")
	user.do("PATCH "+roles+"/r?fieldManager=m", applyType, role("secrets")).want(403, refusal)
	user.create(roles, role("pods"))
	user.do("PATCH "+roles+"/r", jsonPatchType,
		`[{"op":"add","path":"/rules/0/verbs/-","value":"delete"}]`).want(403, refusal)
	user.create(roleBindings, binding("friend", "Role", "r"))
	user.do("POST "+roleBindings, yamlType, binding("u", "ClusterRole", "cluster-admin")).want(403, refusal)
	user.do("POST "+roleBindings, yamlType, binding("u", "Role", "made-later")).want(404)

	trusted := a.holding("t",
		`[`+manage+`, {verbs: [bind, escalate], apiGroups: [rbac.authorization.k8s.io], resources: [roles, clusterroles]}]`)
	trusted.do("PATCH "+roles+"/r?fieldManager=m&force=true", applyType, role("secrets")).want(200)
	trusted.create(roleBindings, binding("friend", "ClusterRole", "admin"))
}

func TestDefaultRolesAggregate(t *testing.T) {
	a := startAPI(t)
	users := map[string]*testAPI{}
	for _, role := range []string{"view", "edit", "admin"} {
		a.create(roleBindings, binding(role, "ClusterRole", role))
		users[role] = a.asUser(role)
	}
	for path, allowed := range map[string]string{
		pods:                                 "view edit admin",
		"/api/v1/namespaces/default/secrets": "edit admin",
		roles:                                "admin",
		"/api/v1/nodes":                      "",
	} {
		for role, user := range users {
			if got := user.get(path).code == 200; got != strings.Contains(allowed, role) {
				t.Errorf("%s may list %s: %v", role, path, got)
			}
		}
	}

	adminGets := func(code int) {
		testenv.Eventually(t, "the aggregated role", func() error {
			if got := users["admin"].get("/apis/example.com/v1/namespaces/default/widgets").code; got != code {
				return fmt.Errorf("got %d, want %d", got, code)
			}
			return nil
		})
	}
	a.create(clusterRoles, `{metadata: {name: widgets, labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}},
rules: [{verbs: [list], apiGroups: [example.com], resources: [widgets]}]}`)
	adminGets(404)
	a.do("DELETE "+clusterRoles+"/widgets", "", "").want(200)
	adminGets(403)
}
