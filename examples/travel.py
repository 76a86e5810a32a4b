"""Retrieve, reuse, revise and retain, on jCOLIBRI's travel cases.

Run: python examples/travel.py travel.txt
"""

import sys
from pathlib import Path

import casewise

journeys = casewise.read(sys.argv[1])
base = casewise.CaseBase.build(journeys, None, schema=Path(__file__).with_name("travel.yaml"))

wish = {"HolidayType": "Skiing", "NumberOfPersons": 5, "Duration": 7, "Season": "December"}
print("Three different ideas:")
for journey in base.find(wish, k=3, diverse=True).to_dicts():
    print(f"  {journey['similarity']:.2f}  {journey['Hotel']} in {journey['Season']}")

wish["Accommodation"] = "ThreeStars"
offer = base.solve(wish, {"Price": "per NumberOfPersons", "Region": "vote"})
low, high = offer.intervals["Price"]
print(
    f"Offer: {offer.values['Region']} for {offer.values['Price']:,.0f} ({low:,.0f} to {high:,.0f})"
)

booked = offer.precedents.row(0, named=True) | wish | {"caseId": "New1", "Price": 3400}
[case] = base.add(booked, note="Booked at a revised price")
print(f"Retained as case {case}; the same wish now finds case {base.find(wish)['case_id'][0]}")
