package secrets

import (
	"crypto/sha256"
	"sync"
)

const (
	// longText is the length from which a text's verdict is worth remembering.
	longText = 1 << 10
	// maxVerdicts keeps the memory of a process that runs for months small.
	maxVerdicts = 4096
)

// verdicts says, by digest, whether a long text holds a secret. The VMs of a fleet tend to share their scripts,
// each VM is looked at several times, and a long script takes up to a tenth of a second.
var verdicts = struct {
	sync.Mutex
	byDigest map[[sha256.Size]byte]bool
}{byDigest: map[[sha256.Size]byte]bool{}}

// inRemembered searches the text of one field, unless it has been searched before.
func inRemembered(text string) bool {
	if len(text) < longText {
		return newSearch().inText(text, 0)
	}
	digest := sha256.Sum256([]byte(text))
	verdicts.Lock()
	found, known := verdicts.byDigest[digest]
	verdicts.Unlock()
	if known {
		return found
	}
	found = newSearch().inText(text, 0)
	verdicts.Lock()
	defer verdicts.Unlock()
	if len(verdicts.byDigest) >= maxVerdicts {
		clear(verdicts.byDigest)
	}
	verdicts.byDigest[digest] = found
	return found
}
