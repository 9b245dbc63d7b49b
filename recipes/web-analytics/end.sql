addDays({start:SQL}, {period.days:UInt16})
