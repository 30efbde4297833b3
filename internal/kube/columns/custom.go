package columns

import (
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Custom returns the columns that a CustomResourceDefinition asks for.
func Custom(printerColumns []apiextensionsv1.CustomResourceColumnDefinition) Set {
	set := Set{name[kube.Object]()}
	if len(printerColumns) == 0 {
		return append(set, age[kube.Object]())
	}
	for _, c := range printerColumns {
		set = append(set, column[kube.Object]{
			metav1.TableColumnDefinition{
				Name: c.Name, Type: c.Type, Format: c.Format, Description: c.Description, Priority: c.Priority,
			},
			pathCell(c),
		})
	}
	return set
}

// pathCell leaves a cell empty where the path does not parse or finds nothing.
func pathCell(c apiextensionsv1.CustomResourceColumnDefinition) func(kube.Object) any {
	path := jsonpath.New(c.Name).AllowMissingKeys(true)
	parseErr := path.Parse("{" + c.JSONPath + "}")
	return func(object kube.Object) any {
		if parseErr != nil {
			return nil
		}
		results, err := path.FindResults(object.(*unstructured.Unstructured).Object)
		if err != nil || len(results) == 0 || len(results[0]) == 0 {
			return nil
		}
		if c.Type != "string" && c.Type != "date" {
			return results[0][0].Interface()
		}
		var shown strings.Builder
		if err := path.PrintResults(&shown, results[0][:1]); err != nil {
			return nil
		}
		if moment, err := time.Parse(time.RFC3339, shown.String()); err == nil && c.Type == "date" {
			return since(moment)
		}
		return shown.String()
	}
}
