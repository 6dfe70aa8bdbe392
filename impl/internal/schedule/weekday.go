package schedule

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	dayNames = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	// toSunday is a day or a range that ends the week on Sunday, with its first day and its step.
	toSunday = regexp.MustCompile(`^(?:([0-7]|[a-z]{3})-(?:7|sun)|7)(?:/([1-9][0-9]?))?$`)
)

// withSundayAsZero rewrites the weekday 7, which cron takes for Sunday and the parser refuses.
func withSundayAsZero(expression string) string {
	fields := strings.Fields(expression)
	if len(fields) < 5 {
		return expression
	}
	items := strings.Split(fields[len(fields)-1], ",")
	for i, item := range items {
		match := toSunday.FindStringSubmatch(strings.ToLower(item))
		if match == nil {
			continue
		}
		first, err := strconv.Atoi(cmp.Or(match[1], "7"))
		if err != nil {
			first = slices.Index(dayNames, match[1])
		}
		if first < 0 || first == 0 && strings.Contains(match[0], "-sun") {
			continue
		}
		step, _ := strconv.Atoi(cmp.Or(match[2], "1")) // the pattern lets only digits through
		var days []string
		for day := first; day <= 7; day += step {
			days = append(days, fmt.Sprint(day%7))
		}
		items[i] = strings.Join(days, ",")
	}
	fields[len(fields)-1] = strings.Join(items, ",")
	return strings.Join(fields, " ")
}
