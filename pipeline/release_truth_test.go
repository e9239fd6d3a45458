package pipeline

import (
	"strings"
	"testing"
	"time"

	"github.com/imgsync/imgsync/internal/sandbox/faults"
)

func TestAReleaseNamesEveryTargetThatItCouldNotRead(t *testing.T) {
	inWorld(t, "boot", func(w *world) {
		for major := 1; major <= 2; major++ {
			w = w.arranged(gatedChannels(major, major, ""), "wave: 1", "wave: 1", "wave: 1")
			w.manifest.Channels["prod"].PromoteFrom = ""
			w.run(Options{}, nil, "done done done")
		}
		w.must(w.box.Faults().Add(faults.Fault{Kind: faults.Deny, Match: subscriptionOf(1), Count: faults.Forever}))
		w.throttle(subscriptionOf(2), time.Hour)
		for name, c := range map[string]command{"rollback": rollbackTo(""), "promote": forcedTo("prod", "3.0.0"), "revoke": revocationOf("2.0.0")} {
			_, decision, err := w.prepare(c)
			w.must(err)
			told := strings.Join(decision.Summary, "\n")
			for part, want := range map[string]bool{"t0 could not": false, "t1 could not be read": true, "t2 could not be read": true, "did not answer in time": true} {
				if strings.Contains(told, part) != want {
					w.Errorf("%s tells %q: want %t in\n%s", name, part, want, told)
				}
			}
		}
		w.throttle(subscriptionOf(0), time.Hour)
		for _, name := range []string{"t0", "t1", "t2"} {
			w.refuses(rollbackTo(""), "target "+name+" could not be read")
		}
	})
}
