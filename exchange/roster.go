package exchange

import "slices"

// roster is a list with constant-time removal. Unlike a map it is walked in an
// order that depends only on the calls made, so a seeded simulation repeats.
type roster[T any] []seat[T]

// seat holds a member, and the place where that member remembers its index.
type seat[T any] struct {
	member T
	index  *int
}

// add appends member and keeps *index equal to its position from now on.
func (r *roster[T]) add(member T, index *int) {
	*index = len(*r)
	*r = append(*r, seat[T]{member, index})
}

// remove moves the last member into the gap, and gives memory back once most
// of it is unused.
func (r *roster[T]) remove(index int) {
	seats, last := *r, len(*r)-1
	seats[index] = seats[last]
	*seats[index].index = index
	seats[last] = seat[T]{}
	seats = seats[:last]
	switch {
	case last == 0:
		seats = nil
	case last < cap(seats)/4:
		seats = slices.Clone(seats)
	}
	*r = seats
}

func (r roster[T]) last() T { return r[len(r)-1].member }
