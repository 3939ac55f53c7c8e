// Command provider stands in for provider-linode in the cluster tests. It runs crossplane-runtime's own reconciler
// for the database kinds, with the settings that provider-linode gives it, against the cloud of the test harness.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/crossplane/crossplane-runtime/pkg/ratelimiter"
	"github.com/go-logr/logr/funcr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var managementPolicies = flag.Bool("management-policies", true, "whether management policies are enabled")

func main() {
	side := flag.String("side", "", "the side of the upgrade: before, after or objects")
	cloudURL := flag.String("cloud", "", "the URL of the harness's cloud")
	flag.Parse()
	ctrl.SetLogger(funcr.New(func(prefix, args string) { log.Println(prefix, args) }, funcr.Options{}))
	if err := run(*side, harness{url: *cloudURL}); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(side string, cloud harness) error {
	kinds, known := kindsBySide[side]
	if !known || cloud.url == "" {
		return fmt.Errorf("give --side=before, after or objects, and --cloud=URL")
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(
		ratelimiter.LimitRESTConfig(config, maxReconcileRate),
		ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}},
	)
	if err != nil {
		return err
	}
	if err := setUpControllers(mgr, kinds, cloud); err != nil {
		return err
	}
	// The manager runs this once its caches have synced, which takes every database to decode.
	announce := func(ctx context.Context) error { return cloud.call(ctx, "started", nil, nil) }
	if err := mgr.Add(manager.RunnableFunc(announce)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
