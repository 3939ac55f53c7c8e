package main

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The four shapes of `updates`.
type (
	namedDayWindow []struct {
		DayOfWeek, Frequency             string
		Duration, HourOfDay, WeekOfMonth float64
	}
	mapWindow    map[string]string
	objectWindow struct {
		Frequency                      string
		DayOfWeek, Duration, HourOfDay float64
	}
	listWindow []objectWindow
)

// A scheme needs a Go type for each kind, so the engine is a type parameter too.
type (
	mysql      struct{}
	postgresql struct{}
)

type kind struct {
	gvk    schema.GroupVersionKind
	object client.Object
	list   runtime.Object
}

func kindOf[Engine, Window any](name string) kind {
	return kind{
		gvk:    schema.GroupVersionKind{Group: "database.linode.upbound.io", Version: "v1alpha1", Kind: name},
		object: &database[Engine, Window]{},
		list:   &list[*database[Engine, Window]]{},
	}
}

var kindsBySide = map[string][]kind{
	"before": {
		kindOf[mysql, namedDayWindow]("MySQL"),
		kindOf[postgresql, namedDayWindow]("PostgreSQL"),
		kindOf[mysql, mapWindow]("MySQLv2"),
		kindOf[postgresql, mapWindow]("PostgreSQLv2"),
	},
	"after": {
		kindOf[mysql, listWindow]("MySQLv2"),
		kindOf[postgresql, listWindow]("PostgreSQLv2"),
	},
	"objects": {
		kindOf[mysql, objectWindow]("MySQLv2"),
		kindOf[postgresql, objectWindow]("PostgreSQLv2"),
	},
}
