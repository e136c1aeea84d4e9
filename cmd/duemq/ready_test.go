package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestReadySucceedsOnlyForABrokerThatServes(t *testing.T) {
	term := newTerminal(t)
	term.ok("ready --url nobody:wrong@" + term.broker.HTTPAddr().String())

	leaderless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "not ready: no leader", http.StatusServiceUnavailable)
	}))
	defer leaderless.Close()
	term.fails("ready --url "+leaderless.URL, "is not ready: no leader")

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "Welcome") }))
	defer site.Close()
	term.fails("ready --url "+site.URL, "not as DueMQ does")

	if err := term.broker.Close(); err != nil {
		t.Fatal(err)
	}
	term.fails("ready", "cannot reach")
}
