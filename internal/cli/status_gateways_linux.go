package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// gatewayProblem is why a Gateway or a route is not served as it was written.
type gatewayProblem struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	support.Problem
}

func readGatewayProblems(ctx context.Context, local *cluster.Cluster) (problems []gatewayProblem, err error) {
	read, err := graph.ListGatewayAPI(ctx, local.Client, "", false)
	for _, object := range read.Objects {
		kind := object.GetObjectKind().GroupVersionKind().Kind
		for _, problem := range support.GatewayProblems(object) {
			problems = append(problems, gatewayProblem{kind, object.GetNamespace(), object.GetName(), problem})
		}
	}
	return problems, err
}

func printGatewayProblems(out io.Writer, problems []gatewayProblem) {
	for _, problem := range problems {
		name := inNamespace(problem.Namespace, strings.ToLower(problem.Kind)+"/"+problem.Name)
		fmt.Fprintf(out, "Warning: %s: %s\n", textsafe.Line(name), textsafe.Line(problem.Message))
	}
}
