package ui

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imgsync/imgsync/internal/event"
)

// onTerminal is a renderer whose stderr is a terminal of the given size.
func onTerminal(width, height int) (*Renderer, *strings.Builder) {
	r, _, stderr := capture()
	r.live, r.err = true, screen{escapes: true}
	resize(r, width, height)
	return r, stderr
}

// resize takes the renderer's lock, since a redraw may be due at the same moment.
func resize(r *Renderer, width, height int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err.size = func() (int, int) { return width, height }
}

var escape = regexp.MustCompile(`\x1b\[\d*[AJm]|\r`)

// frame is the live region as it would be drawn now.
func frame(r *Renderer) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return escape.ReplaceAllString(r.region(), "")
}

func rolling(r *Renderer, target string, machines ...string) {
	emit := event.Sink(r.Event).Emit
	emit(event.Event{Kind: event.Capacity, Target: target, Fleet: "web", Image: "web", Version: "1.1.0", Done: 5, Total: 20, Healthy: 21, Floor: 20})
	for _, name := range machines {
		emit(event.Event{Kind: event.Machine, Target: target, Fleet: "web", Machine: name, Step: "replacing"})
	}
}

func TestTheViewFollowsARollout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, stderr := onTerminal(80, 24)
		defer r.Close()
		emit := func(e event.Event) {
			e.Target, e.Fleet = "prod", "web"
			event.Sink(r.Event).Emit(e)
		}
		want := func(text string) {
			t.Helper()
			if got := frame(r); got != text {
				t.Errorf("got:%s\nwant:%s", got, text)
			}
		}
		rolling(r, "prod", "web-05", "web-06", "web-07")
		time.Sleep(62 * time.Second)
		emit(event.Event{Kind: event.Machine, Machine: "web-05", Step: "done"})
		emit(event.Event{Kind: event.Machine, Machine: "web-06", Step: "checking"})
		emit(event.Event{Kind: event.Warning, Message: "a hook failed"})
		time.Sleep(3 * time.Second)
		want(`
prod/web  web 1.1.0  [====            ]   5/20  21 healthy, floor 20  1m5s
  web-06  checking   3s
  web-07  replacing  1m5s`)
		resize(r, 40, 5)
		want(`
prod/web   5/20  21 up, floor 20
  2 machines in flight`)
		emit(event.Event{Kind: event.Capacity, Step: event.Undo, Done: 20, Total: 20, Healthy: 20, Floor: 20})
		resize(r, 120, 5)
		emit(event.Event{Kind: event.Ended})
		want("")
		out := stderr.String()
		if !strings.Contains(out, " prod/web: warning: a hook failed\n") || strings.Contains(out, "web-05 done") ||
			!strings.HasSuffix(out, "prod/web: 20 of 20 machines as they were, 20 healthy (floor 20), after 1m5s\n") {
			t.Errorf("above the view: %q", out)
		}
	})
}

func TestTheViewFitsEveryScreen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := onTerminal(80, 24)
		defer r.Close()
		r.err.colour = true
		copying(r, 20, 1)
		for n := range 6 {
			rolling(r, fmt.Sprint("本番環境の東日本リージョン-", n), "ウェブサーバー👩‍💻-01", "e\u0301\x1b]0;title\a\n", strings.Repeat("long", 40))
		}
		for _, width := range []int{2, 9, 25, 40, 41, 80, 200} {
			for _, height := range []int{2, 4, 5, 9, 12, 24, 60} {
				resize(r, width, height)
				lines := strings.Split(frame(r), "\n")[1:]
				if len(lines) == 0 || len(lines) >= height {
					t.Errorf("%d lines on a screen of %d", len(lines), height)
				}
				for _, line := range lines {
					if cells(line) >= width || strings.ContainsFunc(line, unsafe) {
						t.Errorf("on %d columns: %q", width, line)
					}
				}
			}
		}
		resize(r, 40, 24)
		if got := frame(r); strings.Count(got, "21 up, floor 20") != 6 || !strings.Contains(got, "-5/web ") {
			t.Errorf("a narrow screen lost a floor, or the end of a name:%s", got)
		}
	})
}

func TestTransfersAreSummedUpAndErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, stderr := onTerminal(90, 5)
		copying(r, 100, 0)
		time.Sleep(25 * time.Second)
		copying(r, 100, 25)
		const want = `
t0  copy  [====            ]   25%  25.0 MiB of 100.0 MiB  1.0 MiB/s, 1m15s left
and 99 more: 2.4 GiB of 9.7 GiB, 99.0 MiB/s, 1m15s left`
		if got := frame(r); got != want {
			t.Errorf("got:%s\nwant:%s", got, want)
		}
		if time.Sleep(time.Minute); !strings.Contains(frame(r), "100.0 MiB  stalled") {
			t.Errorf("after a minute of silence: %q", frame(r))
		}
		if r.Close(); !strings.HasSuffix(stderr.String(), "\x1b[2A\r\r\x1b[J") {
			t.Error("the region was left on the screen")
		}
	})
}

func TestALogGetsEveryStepPlain(t *testing.T) {
	r, _, stderr := capture()
	rolling(r, "prod", "web-05")
	if out := stderr.String(); !strings.HasSuffix(out, " prod/web: web-05 replacing\n") || strings.Contains(out, "\x1b") {
		t.Errorf("got %q", out)
	}
}
