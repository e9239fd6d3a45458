package ui

import (
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// screen is what an output stream can show. The zero value is a file or a pipe.
type screen struct {
	size            func() (width, height int)
	escapes, colour bool
}

func newScreen(stream any, env func(string) string) screen {
	fd, ok := terminal(stream)
	if !ok {
		return screen{}
	}
	escapes := env("TERM") != "dumb" && enableEscapes(fd)
	return screen{escapes: escapes, colour: escapes && env("NO_COLOR") == "", size: func() (int, int) {
		if width, height, err := term.GetSize(fd); err == nil && width > 1 && height > 1 {
			return width, height
		}
		return 80, 24
	}}
}

func terminal(stream any) (fd int, ok bool) {
	f, ok := stream.(interface{ Fd() uintptr })
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

// look is a screen at one moment. A width of 0 has no limit.
type look struct {
	width, height int
	colour        bool
}

func (s screen) look() look {
	l := look{colour: s.colour}
	if s.size != nil {
		l.width, l.height = s.size()
	}
	return l
}

// tone is the parameter of an SGR sequence.
type tone string

const (
	plain  tone = ""
	strong tone = "1"
	faint  tone = "2"
	bad    tone = "31"
	good   tone = "32"
	wary   tone = "33"
	active tone = "36"
)

// tones colours a word where it fills a cell or labels a line. Colour never says more than the word does.
var tones = map[string]tone{
	"done": good, "Done": good, "ready": good, "sound": good, "healthy": good, "kept": good, "ok": good,
	"warning": wary, "waiting": wary, "unfinished": wary, "outdated": wary, "partial": wary, "missing": wary, "pending": wary,
	"rollout": wary, "restore": wary, "restoring": wary, "draining": wary, "not ready": wary, "rolled-back": wary,
	"problem": bad, "error": bad, "failed": bad, "held": bad, "unhealthy": bad, "damaged": bad, "differs": bad, "unreadable": bad, "delete": bad, "imgsync": bad,
	"busy": active, "note": active, "creating": active, "replacing": active, "checking": good, "Plan": strong,
}

func (l look) paint(t tone, text string) string {
	if !l.colour || t == plain || text == "" {
		return text
	}
	return "\x1b[" + string(t) + "m" + text + "\x1b[0m"
}

// cells is how many columns unpainted text takes.
func cells(text string) int { return uniseg.StringWidth(text) }

func padding(text string, width int) string { return strings.Repeat(" ", max(0, width-cells(text))) }

// shorten drops the middle of a text that is wider than width, since names tend to differ at their end.
func shorten(text string, width int) string {
	if cells(text) <= width {
		return text
	}
	if width < 1 {
		return ""
	}
	var head, tail string
	at, tailFrom := 0, cells(text)-width/2
	for g := uniseg.NewGraphemes(text); g.Next(); at += g.Width() {
		if at+g.Width() <= (width-1)/2 {
			head += g.Str()
		} else if at >= tailFrom {
			tail += g.Str()
		}
	}
	return head + "…" + tail
}

// wrap breaks text at spaces, and starts each further line with indent. An id
// or URL that is too long stays whole, so that it can be copied.
func wrap(text string, width int, indent string) (lines []string) {
	if width <= 0 || cells(text) <= width {
		return []string{text}
	}
	var line string
	for word := range strings.SplitAfterSeq(text, " ") {
		if strings.TrimSpace(line) != "" && word != " " && cells(line+strings.TrimSuffix(word, " ")) > width {
			lines, line = append(lines, strings.TrimRight(line, " ")), indent
		}
		line += word
	}
	return append(lines, line)
}
