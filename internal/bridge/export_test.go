package bridge

// StartImpatient is Start with another patience for confirms.
var StartImpatient = start
