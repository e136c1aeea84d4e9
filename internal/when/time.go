package when

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const exampleTime = "2030-01-31T09:00:00Z"

// timeShape captures the date, the hour and minute, the seconds and whatever follows, which should be a zone.
var timeShape = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:[.,]\d+)?)?(.*))?$`)

// offsetShape captures the sign, the hours and the minutes. A space stands for the plus that a query string ate.
var offsetShape = regexp.MustCompile(`^ ?([-+ ])([01]\d|2[0-3])(?::?([0-5]\d))?$`)

// ParseTime reads an RFC 3339 time with any offset, and with a T or a space before the hour. The seconds may be left
// out, and the offset may be +02:00, +0200 or +02. A time without a zone is refused. The result is in UTC,
// and no earlier than 1970, so that it is never the zero time, which stands for none.
func ParseTime(text string) (time.Time, error) {
	parts := timeShape.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if parts == nil {
		return time.Time{}, fmt.Errorf("%s is not an RFC 3339 time such as %s", quote(text), exampleTime)
	}
	date, clock, seconds, zone := parts[1], parts[2], cmp.Or(parts[3], ":00"), parts[4]
	if clock == "" {
		return time.Time{}, fmt.Errorf("%s has no time of day and no time zone; write it as in %s", quote(text), exampleTime)
	}
	if zone == "" {
		return time.Time{}, fmt.Errorf("%s has no time zone; add Z for UTC, or an offset such as +02:00", quote(text))
	}
	offset, ok := standardOffset(zone)
	if !ok {
		return time.Time{}, fmt.Errorf("%s must end in Z for UTC, or in an offset such as +02:00", quote(text))
	}
	t, err := time.Parse(time.RFC3339, date+"T"+clock+seconds+offset)
	if err != nil {
		return time.Time{}, fmt.Errorf("%s has a month, day, hour, minute or second that is out of range", quote(text))
	}
	if t.Unix() < 0 {
		t = time.Unix(0, 0)
	}
	return t.UTC(), nil
}

func standardOffset(zone string) (string, bool) {
	if name := strings.TrimSpace(zone); name == "Z" || name == "UTC" {
		return "Z", true
	}
	parts := offsetShape.FindStringSubmatch(zone)
	if parts == nil {
		return "", false
	}
	return strings.Replace(parts[1], " ", "+", 1) + parts[2] + ":" + cmp.Or(parts[3], "00"), true
}
