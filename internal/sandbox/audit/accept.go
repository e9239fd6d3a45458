package audit

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// Accept takes someone else's change into what must be kept. before and after are taken
// around their request with nothing between, so that none of imgsync's doing gets in.
func (s *Snapshot) Accept(before, after *Snapshot) {
	for id, t := range after.things {
		if _, old := before.things[id]; !old {
			s.things[id] = t
		}
	}
	for label, is := range after.settings {
		was := before.settings[label]
		if was == nil {
			s.settings[label] = map[string]string{}
		}
		kept := s.settings[label]
		if kept == nil {
			continue // It was forgotten, or is a stand-in's.
		}
		maps.DeleteFunc(kept, func(path, _ string) bool { return was[path] != "" && is[path] == "" })
		for path, value := range is {
			if strings.HasSuffix(path, "properties.provisioningState") {
				kept[path] = `"Succeeded"` // Their operation is still under way.
			} else if was[path] != value {
				kept[path] = value
			}
		}
	}
}

// Forget lets machines, scale sets and NICs become anything, with their disks and extensions.
// Each is given by its name, or by an id that ends in it.
func (s *Snapshot) Forget(ids ...string) {
	maps.DeleteFunc(s.settings, func(label string, _ map[string]string) bool {
		return slices.ContainsFunc(ids, func(id string) bool {
			return strings.HasSuffix(label, " "+strings.ToLower(path.Base(id)))
		})
	})
}
