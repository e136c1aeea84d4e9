package management

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/pattern"
)

// The sizes of a page, which are RabbitMQ's.
const (
	defaultPageSize = 100
	maxPageSize     = 500
)

// listQuery is what a request asks of a list.
type listQuery struct {
	page, pageSize int // 0 for the whole list
	match          func(name string) bool
	sort           string
	reverse        bool
	columns        columns
}

func (r *request) listQuery() (q listQuery, err error) {
	values := r.URL.Query()
	q = listQuery{sort: values.Get("sort"), reverse: r.flag("sort_reverse"), columns: r.columns()}
	if name := values.Get("name"); name != "" {
		if !r.flag("use_regex") {
			name = regexp.QuoteMeta(name)
		}
		filter, err := pattern.Compile("(?i)" + name)
		if err != nil {
			return q, badRequest("the name filter is not valid: %v", err)
		}
		q.match = filter.Match
	}
	if !values.Has("page") {
		return q, nil
	}
	page, pageErr := strconv.ParseInt(values.Get("page"), 10, 32)
	size, sizeErr := strconv.Atoi(cmp.Or(values.Get("page_size"), strconv.Itoa(defaultPageSize)))
	if pageErr != nil || sizeErr != nil || page < 1 || size < 1 || size > maxPageSize {
		reason := fmt.Sprintf("page must be a number from 1, and page_size one from 1 to %d", maxPageSize)
		return q, &failure{http.StatusBadRequest, "invalid_pagination_parameters", reason}
	}
	q.page, q.pageSize = int(page), size
	return q, nil
}

func (q *listQuery) offset() int { return max(q.page-1, 0) * q.pageSize }

// search answers with a list that can be long. Unless it is to be in an order that the broker does not know, the broker
// filters and pages it, and describes only what is on the page.
func search[S, J any](r *request, find func(context.Context, *auth.Identity, broker.Search) (broker.Listing[S], error), show func(S) J) error {
	q, err := r.listQuery()
	if err != nil {
		return err
	}
	s := broker.Search{VHost: r.vhost(), Match: q.match}
	inOrder := q.sort == "" || q.sort == "vhost"
	if inOrder {
		s.Reverse, s.Offset, s.Limit = q.reverse, q.offset(), q.pageSize
	}
	found, err := find(r.ctx, r.who, s)
	if err == nil && !inOrder {
		found.Items, err = sortAndPage(&q, found.Items, show)
	}
	if err != nil {
		return err
	}
	return replyList(r, &q, found, show)
}

// list answers with a list that is at hand, in its usual order.
func list[S, J any](r *request, items []S, show func(S) J) error {
	q, err := r.listQuery()
	if err != nil {
		return err
	}
	found := broker.Listing[S]{Total: len(items)}
	if q.match != nil {
		nameOf := sortKeys[J]("name")
		items = slices.DeleteFunc(items, func(item S) bool {
			name, keyErr := nameOf(new(show(item)))
			err = cmp.Or(err, keyErr)
			return !q.match(name.text)
		})
	}
	if found.Matched = len(items); err == nil {
		found.Items, err = sortAndPage(&q, items, show)
	}
	if err != nil {
		return err
	}
	return replyList(r, &q, found, show)
}

func asIs[T any](item T) T { return item }

func sortAndPage[S, J any](q *listQuery, items []S, show func(S) J) ([]S, error) {
	type row struct {
		key   sortKey
		index int
	}
	rows, keyOf, shown := make([]row, len(items)), sortKeys[J](q.sort), new(J)
	for i := range items {
		if rows[i].index = i; q.sort == "" {
			continue
		}
		var err error
		*shown = show(items[i])
		if rows[i].key, err = keyOf(shown); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(a.key.compare(b.key), cmp.Compare(a.index, b.index)) })
	if q.reverse {
		slices.Reverse(rows)
	}
	if q.page > 0 {
		rows = rows[min(q.offset(), len(rows)):min(q.offset()+q.pageSize, len(rows))]
	}
	page := make([]S, len(rows))
	for i, row := range rows {
		page[i] = items[row.index]
	}
	return page, nil
}

// replyList encodes an item at a time, since a whole list may take tens of megabytes.
func replyList[S, J any](r *request, q *listQuery, found broker.Listing[S], show func(S) J) error {
	if q.offset() > found.Matched {
		reason := fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", q.page, q.pageSize, found.Matched)
		return &failure{http.StatusBadRequest, "page_out_of_range", reason}
	}
	r.w.Header().Set("Content-Type", "application/json")
	out, opening, closing := bufio.NewWriter(r.w), "[", "]"
	if q.page > 0 {
		closing = "]}"
		opening = fmt.Sprintf(`{"filtered_count":%d,"item_count":%d,"page":%d,"page_count":%d,"page_size":%d,"total_count":%d,"items":[`,
			found.Matched, len(found.Items), q.page, (found.Matched+q.pageSize-1)/q.pageSize, q.pageSize, found.Total)
	}
	// Writes fail only if the client has gone.
	_, _ = out.WriteString(opening)
	for i, item := range found.Items {
		data, err := q.columns.encode(show(item))
		if err != nil {
			return err
		}
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.Write(data)
	}
	_, _ = out.WriteString(closing)
	_ = out.Flush()
	return nil
}
