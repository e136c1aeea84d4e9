package client

import "github.com/schollz/progressbar/v3"

// ShowReading runs a long read, and shows on a terminal how many bytes it has counted.
func ShowReading(streams Streams, verb string, read func(count func(bytes int))) {
	const stepBytes = 1 << 20 // the bar is too slow to hear of each record
	bar, unshown := newBar(streams.Err, verb, -1, progressbar.OptionShowBytes(true), progressbar.OptionShowTotalBytes(false)), 0
	read(func(bytes int) {
		if unshown += bytes; unshown >= stepBytes {
			_ = bar.Add(unshown)
			unshown = 0
		}
	})
	_ = bar.Finish()
}
