
// Each subpool's usage, and the groups and users of the one that is chosen.

let chosenSubpool = null;

function drawSubpools({ subpools, omitted_subpools: omitted }) {
  for (const id of ["subpools-section", "subpool-section"]) byId(id).hidden = subpools.length === 0;
  if (subpools.length === 0) return;
  const chosen = subpools.find((each) => each.name === chosenSubpool) ?? subpools[0];
  const row = ({ name, usage, weight, slots }) => {
    const attributes = { class: "link", "data-key": `subpool ${name}`, "aria-pressed": name === chosen.name };
    const button = html("button", attributes, name);
    button.addEventListener("click", () => {
      chosenSubpool = name;
      drawPool(lastStatus.pool);
    });
    return { name: [button], numbers: [usage, weight, slots], staysShown: name === chosen.name };
  };
  const headings = ["Subpool", "Usage", "Weight", "Slots"];
  drawUsage("subpools", { headings, rows: subpools.map(row), omitted, totals: () => [] });
  drawChosenSubpool(chosen);
}

function drawChosenSubpool({ name, accounting, groups, users }) {
  show("subpool-title", `In the subpool ${name}${accounting === "separate" ? ", which has separate accounts" : ""}`);
  const draw = (id, headings, rows) =>
    rows.length > 0 ? drawUsage(id, { headings, rows, omitted: 0, totals: () => [] }) : show(id);
  const link = (kind, each) => [askButton(kind, each.name, each.name, `subpool ${kind} ${each.name}`)];
  const group = (each) => ({ name: link("group", each), numbers: [each.usage, each.quota, each.share] });
  const user = (each) => ({ name: link("user", each), numbers: [each.usage, each.share, each.priority] });
  draw("subpool-groups", ["Group, with its subgroups", "Usage", "Quota", "Share"], groups.map(group));
  draw("subpool-users", ["User", "Usage", "Share", "Priority"], users.map(user));
}
