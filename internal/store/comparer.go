package store

import "github.com/cockroachdb/pebble/v2"

// comparer orders keys by their bytes, as Pebble's default does. It differs only in what the bloom filters hold for a
// KeyIndex key: its label alone, so that SeekPrefixGE skips the tables that have nothing under that label.
//
// Such a key is the space's prefix, a number of 8 bytes, the label after one byte of length, and then any suffix.
var comparer = func() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "duemq.1"
	c.Split = func(key []byte) int {
		const lengthAt = PrefixBytes + 8
		if len(key) <= lengthAt || Space(key[spaceOffset]) != KeyIndex {
			return len(key)
		}
		return min(len(key), lengthAt+1+int(key[lengthAt]))
	}
	return &c
}()
