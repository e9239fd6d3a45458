package packer

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// ciMask is what CI systems put in place of a secret in a job's log.
const ciMask = "***"

// mask also matches what Packer puts in place of a sensitive variable's value, in its log and its manifest,
// as it is and as a URL or a web page spells it.
var mask = regexp.MustCompile(`(?i)\*\*\*|(<|%3C|&lt;)sensitive(>|%3E|&gt;)`)

func isMasked(address string) bool { return mask.MatchString(address) }

func maskedError(address string) error {
	if strings.Contains(address, ciMask) {
		return errors.New("has part of its disk's address masked as ***: " +
			"save Packer's output with tee, before the CI system sees it")
	}
	return errors.New("has part of its disk's address masked as <sensitive>, since Packer hides the value of every " +
		"sensitive variable: remove `sensitive = true` from the one that is in the address, " +
		"which is often the subscription id, or " + giveSource)
}

// withoutMaskedRepeats drops each masked address that reads like another of the list, which is whole.
func withoutMaskedRepeats(addresses []string) []string {
	whole := slices.DeleteFunc(slices.Clone(addresses), isMasked)
	return slices.DeleteFunc(addresses, func(address string) bool {
		return isMasked(address) && slices.ContainsFunc(whole, patternOf(address).MatchString)
	})
}

// patternOf matches whatever a masked address may stand for.
func patternOf(masked string) *regexp.Regexp {
	visible := mask.Split(strings.ToValidUTF8(masked, ""), -1)
	for i, part := range visible {
		visible[i] = regexp.QuoteMeta(part)
	}
	return regexp.MustCompile("^" + strings.Join(visible, ".+") + "$")
}
