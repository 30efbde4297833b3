package gatewayconformance

import (
	"io/fs"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/config"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/gateway-api/pkg/features"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// extended are the features beyond the core profiles that evenkeel has.
var extended = []features.FeatureName{
	features.SupportGatewayHTTPListenerIsolation,
	features.SupportGatewayHTTPSListenerDetectMisdirectedRequests,
	features.SupportGatewayPort8080,
	features.SupportGRPCRouteNamedRouteRule,
	features.SupportHTTPRoute303RedirectStatusCode,
	features.SupportHTTPRoute307RedirectStatusCode,
	features.SupportHTTPRoute308RedirectStatusCode,
	features.SupportHTTPRouteBackendProtocolH2C,
	features.SupportHTTPRouteBackendProtocolWebSocket,
	features.SupportHTTPRouteBackendRequestHeaderModification,
	features.SupportHTTPRouteBackendTimeout,
	features.SupportHTTPRouteDestinationPortMatching,
	features.SupportHTTPRouteHostRewrite,
	features.SupportHTTPRouteMethodMatching,
	features.SupportHTTPRouteNamedRouteRule,
	features.SupportHTTPRouteParentRefPort,
	features.SupportHTTPRoutePathRedirect,
	features.SupportHTTPRoutePathRewrite,
	features.SupportHTTPRoutePortRedirect,
	features.SupportHTTPRouteQueryParamMatching,
	features.SupportHTTPRouteRequestTimeout,
	features.SupportHTTPRouteResponseHeaderModification,
	features.SupportHTTPRouteSchemeRedirect,
}

func runSuite(t *testing.T, kubeconfig string) {
	restConfig, err := clientcmd.BuildConfigFromFlags("https://"+addressing.API.String(), kubeconfig)
	testenv.Must(t, err)
	restConfig.QPS, restConfig.WarningHandler = -1, rest.NoWarnings{}
	objects, err := client.New(restConfig, client.Options{})
	testenv.Must(t, err)
	testenv.Must(t, gatewayv1.Install(objects.Scheme()))
	testenv.Must(t, apiextensionsv1.AddToScheme(objects.Scheme()))

	run, err := suite.NewConformanceTestSuite(suite.ConformanceOptions{
		ConfigurableOptions: suite.ConfigurableOptions{
			GatewayClassName: kube.DefaultGatewayClass,
			ConformanceProfiles: []suite.ConformanceProfileName{
				suite.GatewayHTTPConformanceProfileName, suite.GatewayGRPCConformanceProfileName,
			},
			SupportedFeatures:    extended,
			CleanupTestResources: true,
			TimeoutConfig:        config.DefaultTimeoutConfig(),
			RunTest:              *only,
		},
		Client:     objects,
		Clientset:  kubernetes.NewForConfigOrDie(restConfig),
		RestConfig: restConfig,
		ManifestFS: []fs.FS{&conformance.Manifests},
	})
	testenv.Must(t, err)
	if *only == "" {
		t.Cleanup(func() { logReport(t, run) })
	}
	run.Setup(t, tests.ConformanceTests)
	testenv.Must(t, run.Run(t, tests.ConformanceTests))
}

func logReport(t *testing.T, run *suite.ConformanceTestSuite) {
	report, err := run.Report()
	testenv.Must(t, err)
	for _, profile := range report.ProfileReports {
		t.Logf("%s: core %+v", profile.Name, profile.Core.Statistics)
		if profile.Extended != nil {
			t.Logf("%s: extended %+v", profile.Name, profile.Extended.Statistics)
		}
		if profile.Core.Skipped > 0 {
			t.Errorf("%s: skipped %v", profile.Name, profile.Core.SkippedTests)
		}
	}
}
