package manifests

import (
	"slices"
	"strings"
)

func (l *loader) checkPromotion(m *Manifest, c *Channel) {
	lines := l.lines[c]
	if lines["promoteFrom"] == 0 {
		for key, set := range map[string]bool{"soak": c.Soak > 0, "stageAhead": c.StageAhead} {
			if set {
				l.report(lines[key], key+" needs promoteFrom", "name the channel that comes before this one, or remove "+key)
			}
		}
	}
	find(l, m.Channels, "channel", c.PromoteFrom, lines["promoteFrom"])

	// A cycle is reported once, at the first of its names.
	chain := []string{c.Name}
	for up := m.Channels[c.PromoteFrom]; up != nil && !slices.Contains(chain[1:], up.Name); up = m.Channels[up.PromoteFrom] {
		if chain = append(chain, up.Name); up == c && slices.Min(chain) == c.Name {
			l.report(lines["promoteFrom"], "promoteFrom goes in a circle: "+strings.Join(chain, " from "), "remove it from the channel that gets versions first")
		}
	}

	for _, name := range sortedKeys(c.Promotions) {
		if line := c.Promotions[name].Pos.Line; !l.refused(line) {
			find(l, m.Images, "image", name, line)
		}
	}

	for _, name := range sortedKeys(c.Waivers) {
		w := c.Waivers[name]
		if l.refused(w.Pos.Line) {
			continue
		}
		// Its version may be gone from the manifest: a waiver outlasts its use.
		if find(l, m.Images, "image", name, w.Pos.Line) != nil && w.Reason != "" && strings.TrimSpace(w.Reason) == "" {
			l.report(w.Pos.Line, "the waiver's reason is blank", "say why the version could not wait")
		}
	}
}
