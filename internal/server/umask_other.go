//go:build !unix

package server

// KeepFilesPrivate has nothing to do where files take their access rules from the folder.
func KeepFilesPrivate() {}
