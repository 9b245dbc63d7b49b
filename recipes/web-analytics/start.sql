-- The period's first midnight, in the client's zone.
toDateTime64({period.from:Date}, 3, {tz:String})
