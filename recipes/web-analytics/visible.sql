{filtered:SQL} AND ts >= {start:SQL} AND ts < {end:SQL}
