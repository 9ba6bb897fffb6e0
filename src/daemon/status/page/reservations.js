
// The timed reservations. A pool that has none does not show their section.

function describeReservation({ name, state, start, end, seat, seats, secured, expected, in_use, released, warning }) {
  const figures =
    seat === null
      ? `${amount(secured)} of ${count(seats, "slot")} sure to be empty, and ${amount(expected)} expected to be`
      : `${amount(secured)} of ${count(seats, "seat")} secured, ${amount(expected)} expected, ` +
        `${amount(in_use)} in use and ${amount(released)} released`;
  return html(
    "div",
    {},
    html("p", {}, html("b", {}, name), state === "over" ? " (over)" : ` (${state}): ${figures}.`),
    note(`From ${dateAndTime(start)} to ${dateAndTime(end)}.`),
    warning === null ? null : html("p", { class: "problem warning" }, warning),
  );
}

function drawReservations(pool) {
  const reservations = pool?.reservations ?? [];
  byId("timed").hidden = reservations.length === 0;
  show("reservations", ...reservations.map(describeReservation));
}
