package client

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLineBytes has room for the largest body with every byte of it escaped as \u00XX.
	maxLineBytes = 6*maxBodyBytes + 1<<20
	repeatSlots  = 1 << 21
)

// badLine is a line that the client or the broker refuses.
type badLine struct {
	number int
	cause  error
}

func (b *badLine) Error() string { return fmt.Sprintf("line %d: %v", b.number, b.cause) }

// line is a message that is ready for a batch.
type line struct {
	number int
	json   []byte
}

// lineReader turns JSON Lines into messages that each have an idempotency key.
//
// A key is a hash of the line's fields and of how often that content came before in the file. So spacing, line ends,
// the order of fields and all later lines make no difference to it, and equal lines get different keys. To keep memory
// flat, repeats are counted in a fixed table by hash. Lines that share a slot share a count, which keeps all of that true.
type lineReader struct {
	scanner *bufio.Scanner
	number  int
	vhost   jsontext.Value // replaces that of each line, if set
	label   string
	repeats []uint32
	fields  map[string]jsontext.Value
}

func newLineReader(r io.Reader, vhost, label string) *lineReader {
	l := &lineReader{label: label, repeats: make([]uint32, repeatSlots), fields: map[string]jsontext.Value{}}
	if vhost != "" {
		l.vhost, _ = jsontext.AppendQuote(nil, vhost) // stray bytes are replaced, and then name no vhost
	}
	l.scanner = bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(r, 1<<16), unicode.BOMOverride(transform.Nop)))
	l.scanner.Buffer(nil, maxLineBytes)
	l.scanner.Split(splitLines())
	return l
}

// splitLines ends a line at LF, CRLF or CR. It resumes its search, where bufio.ScanLines would start a long line
// again after every read.
func splitLines() bufio.SplitFunc {
	searched, afterCR := 0, false
	return func(data []byte, atEOF bool) (int, []byte, error) {
		start := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		searched = max(searched, start)
		if i := bytes.IndexAny(data[searched:], "\r\n"); i >= 0 {
			end := searched + i
			searched, afterCR = 0, data[end] == '\r'
			return end + 1, data[start:end], nil
		}
		if atEOF && len(data) > start {
			searched = 0
			return len(data), data[start:], nil
		}
		searched = len(data)
		return 0, nil, nil
	}
}

// next returns the next message, a *badLine, or io.EOF.
func (l *lineReader) next() (line, error) {
	for l.scanner.Scan() {
		l.number++
		// Joining files with cat leaves a byte-order mark at the start of a later line.
		text := bytes.TrimSpace(bytes.TrimPrefix(l.scanner.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		if err := l.parse(text); err != nil {
			return line{}, &badLine{l.number, err}
		}
		return line{l.number, l.encode(len(text))}, nil
	}
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return line{}, &badLine{l.number + 1, fmt.Errorf("it is over %d MiB long, and a body may have 16 MiB", maxLineBytes>>20)}
	case err != nil:
		return line{}, fmt.Errorf("cannot read line %d: %w", l.number+1, err)
	}
	return line{}, io.EOF
}

func (l *lineReader) parse(text []byte) error {
	const advice = "each line must be one whole JSON object"
	switch {
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return errors.New("it is not UTF-8 text; save the file as UTF-8")
	case string(text) == incomplete:
		return errors.New("the export that wrote this failed here, so the messages after it are missing")
	case text[0] == '[':
		return errors.New("it starts a JSON array, but " + advice + "; `jq -c '.[]'` converts an array")
	case text[0] != '{':
		return errors.New("it does not start with {, but " + advice)
	}
	clear(l.fields)
	err := json.Unmarshal(text, &l.fields)
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("it has the field %.80q twice", syntax.JSONPointer.LastToken())
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it ends too soon, and " + advice + "; `jq -c .` converts indented JSON")
	}
	return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
}

// encode writes the parsed fields in one canonical form, with no id and with an idempotency key.
func (l *lineReader) encode(sizeHint int) []byte {
	// The id is hashed, so that equal messages in different exports are not taken for each other.
	id := l.fields["id"]
	delete(l.fields, "id")
	if l.vhost != nil {
		l.fields["vhost"] = l.vhost
	}
	own := l.fields["idempotency_key"]
	delete(l.fields, "idempotency_key")
	out := append(make([]byte, 0, sizeHint+64), '{')
	for _, name := range slices.Sorted(maps.Keys(l.fields)) {
		// Neither of these can fail, since parse has found the line valid.
		value := l.fields[name]
		if kind := value.Kind(); kind == '{' || kind == '[' {
			_ = value.Compact()
		}
		out, _ = jsontext.AppendQuote(out, name)
		out = append(append(append(out, ':'), value...), ',')
	}
	if s := string(own); s == "" || s == "null" || s == `""` {
		own = l.key(out, id)
	}
	return append(append(append(out, `"idempotency_key":`...), own...), '}')
}

func (l *lineReader) key(canonical, id []byte) jsontext.Value {
	hash := sha256.New()
	for _, part := range [][]byte{canonical, id, {0}, []byte(l.label)} {
		hash.Write(part)
	}
	sum := hash.Sum(nil)
	repeat := &l.repeats[binary.BigEndian.Uint32(sum[16:])%repeatSlots]
	*repeat++
	key := base64.RawURLEncoding.AppendEncode([]byte(`"import-`), binary.AppendUvarint(sum[:16], uint64(*repeat)))
	return append(key, '"')
}
