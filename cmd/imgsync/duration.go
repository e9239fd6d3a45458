package main

import (
	"time"

	"github.com/imgsync/imgsync/manifests"
)

// durationFlag also takes days and weeks, as the manifest does. Its command judges zero and less.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	value, err := time.ParseDuration(text)
	if err != nil {
		value, err = manifests.ParseDuration(text)
	}
	*d = durationFlag(value)
	return err
}

// String is empty for zero, so that the help shows no default.
func (d *durationFlag) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (*durationFlag) Type() string { return "duration" }
