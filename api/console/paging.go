package console

import (
	"strconv"
	"strings"

	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/phrase"
)

const pageRows = 50

// pager is the foot of a listing. A link that is "" is not offered.
type pager struct{ Summary, First, Previous, Next string }

// listing is a page of things that have names.
type listing[T any] struct {
	Items []T
	Pager pager
	Total int // before the search
}

// search reads the page number, and the words that a name must contain.
func (v *visit) search() broker.Search {
	const lastPage = 1 << 24
	page, _ := strconv.Atoi(v.query.Get("page")) // anything else is the first
	s := broker.Search{VHost: v.vhost, Offset: (min(max(page, 1), lastPage) - 1) * pageRows, Limit: pageRows}
	if wanted := strings.ToLower(v.name("q")); wanted != "" {
		s.Match = func(name string) bool { return strings.Contains(strings.ToLower(name), wanted) }
	}
	return s
}

func listingOf[T any](v *visit, found broker.Listing[T]) listing[T] {
	l, offset := listing[T]{Items: found.Items, Total: found.Total}, v.search().Offset
	page := offset/pageRows + 1
	if page > 1 {
		lastPage := (found.Matched-1)/pageRows + 1
		l.Pager.Previous = v.carry(v.r.URL.Path, "page", strconv.Itoa(min(page-1, lastPage)))
	}
	if offset+pageRows < found.Matched {
		l.Pager.Next = v.carry(v.r.URL.Path, "page", strconv.Itoa(page+1))
	}
	if found.Matched > pageRows && len(found.Items) > 0 {
		l.Pager.Summary = phrase.Number(offset+1) + "–" + phrase.Number(offset+len(found.Items)) + " of " + phrase.Number(found.Matched)
	}
	return l
}

// pageOf searches and pages what the broker lists whole.
func pageOf[T any](v *visit, all []T, name func(T) string) listing[T] {
	s, found := v.search(), broker.Listing[T]{Total: len(all)}
	for _, item := range all {
		if s.Match != nil && !s.Match(name(item)) {
			continue
		}
		if found.Matched++; found.Matched > s.Offset && len(found.Items) < s.Limit {
			found.Items = append(found.Items, item)
		}
	}
	return listingOf(v, found)
}

func (v *visit) paging() broker.Paging {
	return broker.Paging{Limit: pageRows, Cursor: v.query.Get("cursor")}
}

// cursorPager is the foot of a listing of messages, which can only be read forwards.
func (v *visit) cursorPager(next, summary string) pager {
	p := pager{Summary: summary}
	if v.query.Get("cursor") != "" {
		p.First = v.carry(v.r.URL.Path, "cursor", "")
	}
	if next != "" {
		p.Next = v.carry(v.r.URL.Path, "cursor", next)
	}
	return p
}
