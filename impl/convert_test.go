package impl

import (
	"reflect"
	"slices"
	"testing"
	"time"
)

// fill gives each exported field under v a value that is not zero.
func fill(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1, 0)))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.Zero(v.Type().Key()), reflect.Zero(v.Type().Elem()))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() != reflect.Interface:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

// missing returns the exported fields under public that are zero in it or in its twin, or that the twin lacks.
func missing(public, twin reflect.Value) (names []string) {
	public, twin = reflect.Indirect(public), reflect.Indirect(twin)
	if public.Kind() == reflect.Slice {
		return missing(public.Index(0), twin.Index(0))
	}
	if public.Kind() != reflect.Struct {
		return nil
	}
	for field, value := range public.Fields() {
		switch other := twin.FieldByName(field.Name); {
		case !field.IsExported():
		case field.Anonymous:
			names = append(names, missing(value, twin)...)
		case !other.IsValid() || other.IsZero() || value.IsZero() || value.Kind() == reflect.Map && value.Len() != other.Len():
			names = append(names, field.Name)
		default:
			names = append(names, missing(value, other)...)
		}
	}
	return names
}

// dropped returns the fields of a public type that its conversion, in either direction, does not carry.
func dropped[From, To any](convert func(From) To) []string {
	var from From
	fill(reflect.ValueOf(&from).Elem())
	public, twin := reflect.ValueOf(from), reflect.ValueOf(convert(from))
	if twin.Type().PkgPath() == reflect.TypeFor[Client]().PkgPath() {
		public, twin = twin, public
	}
	return missing(public, twin)
}

func TestConversionsCarryEveryField(t *testing.T) {
	planted := dropped(func(e Enqueued) Enqueued { return Enqueued{ID: e.ID, Duplicate: e.Duplicate} })
	if !slices.Equal(planted, []string{"Shard"}) {
		t.Fatalf("of a conversion that drops Shard, the check finds %v", planted)
	}
	for name, fields := range map[string][]string{
		"Periodic and NewJob": dropped(Periodic.internal),
		"Schedule":            dropped(Schedule.internal),
		"JobFilter":           dropped(JobFilter.internal),
		"RawJob":              dropped(rawJob),
		"JobInfo":             dropped(jobInfo),
		"Overview":            dropped(overview),
	} {
		if len(fields) > 0 {
			t.Errorf("the conversion of %s drops %v", name, fields)
		}
	}
}
