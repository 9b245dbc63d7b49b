toDateTime64({period.from:Date} + {period.days:UInt16}, 3, {tz:String})
