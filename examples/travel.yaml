# Measures for jCOLIBRI's travel cases. The table and the weights are model-labelled.
features:
  HolidayType: {measure: category, weight: 3}
  Price: {measure: less-is-better, max: 3000}
  NumberOfPersons: {measure: linear, max: 6}
  Region: {measure: category, weight: 2}
  Transportation:
    measure: table
    similarities: {Train: {Coach: 0.7, Car: 0.4}, Coach: {Car: 0.4}}
  Duration: {measure: linear, max: 14, weight: 2}
  Season:
    measure: ordinal
    cyclic: true
    values: [January, February, March, April, May, June, July, August, September, October,
      November, December]
  Accommodation:
    measure: ordinal
    values: [HolidayFlat, OneStar, TwoStars, ThreeStars, FourStars, FiveStars]
  Hotel: word-overlap
