function showHeader() {
  const { rows, users, items, feedback, training_users, test_users } = study.data;
  find("#title").textContent = study.title;
  document.title = `${study.title}: tpgr study`;
  find("#facts").textContent =
    `${formatCount(rows)} ${feedback} of ${formatCount(items)} items by ${formatCount(users)} users. Methods train on ` +
    (study.targets
      ? `the past of ${formatCount(training_users)} users and predict the next items of ${formatCount(test_users)}.`
      : `${formatCount(training_users)} users and are tested on ${formatCount(test_users)} others, who ` +
        (tiring ? "can leave early." : `stay for ${settings.steps || 32} steps.`));
  if (study.targets) find("#results h2").textContent = "Results on held-out targets";
  // The study's notes already cover effort < 1.
  const effort = settings.effort <= 1 ? [] : [`training budgets are ${settings.effort} times the default`];
  find("#notes").append(...[...study.notes, ...effort].map((note) => createElement("li", {}, `Note: ${note}.`)));
}

function showHighlights(results) {
  const makeCard = (label, value, detail) =>
    createElement("div", { className: "highlight" },
      createElement("span", {}, label), createElement("b", {}, value), createElement("span", {}, detail));
  const cards = [];
  const [best] = sortByReward(results);
  const unit = study.targets ? "" : tiring ? " per session" : " per step";
  if (best) cards.push(makeCard(`Highest ${primaryMetric}`, best.name, formatReward(best.reward.mean) + unit));
  const reference = results.find(({ name }) => name === study.reference);
  const baseline = sortByReward(results).find((result) => result !== reference && result.family !== "ours");
  if (reference && baseline) {
    const { mean, ci95 } = baseline.reward.difference;
    const significance = ci95 === null ? "on one user"
      : `± ${formatReward(ci95)}: ${Math.abs(mean) <= ci95 ? "not significant" : mean < 0 ? "significantly higher" : "significantly lower"}`;
    cards.push(makeCard(`${reference.name} against ${baseline.name}`, formatSigned(-mean), significance));
  }
  if (reference) {
    const formatBaseline = (format, field) => (baseline ? `${baseline.name}: ${format(baseline[field])}` : "");
    for (const [label, format, field] of [
      ["Decision latency of", formatMicroseconds, "decision_microseconds"],
      ["Training time of", formatSeconds, "training_seconds"],
    ]) cards.push(makeCard(`${label} ${reference.name}`, format(reference[field]), formatBaseline(format, field)));
  }
  find("#highlights").replaceChildren(...cards);
}

function showResults() {
  find("#results-text").textContent =
    `${rewardName}, with 95% intervals over users${settings.seeds > 1 ? `, each averaged over ${settings.seeds} seeds` : ""}. ` +
    "Differences are paired by user, and colored where the interval excludes zero.";
  let results = [];
  let unit = "seconds";
  addRadioGroup(find("#curve-choice"), ["seconds", "episodes"], (index) => {
    unit = index ? "episodes" : "seconds";
    plotCurves(results, unit);
  });
  addRadioGroup(find("#alpha-choice"), settings.alpha.map((alpha) => `α = ${alpha}`), (alpha) => {
    results = getResultsAt(study, alpha);
    showHighlights(results);
    find("#results-table").replaceChildren(makeMainTable(results));
    find("#speed").hidden = !results.length;
    if (results.length) plotSpeed(results);
    plotCurves(results, unit);
  });
}

function showSweep(name, sweep) {
  find(`#${name}-sweep p`).textContent =
    `The paper's model at α = ${settings.alpha[0]}. Every variant trains for ${formatCount(sweep.episodes)} episodes at most.`;
  find(`#${name}-sweep .scroll`).append(makeResultTable(sweep, getResultsAt(sweep, 0), false, []));
  plotSweep(`${name}-chart`, sweep);
}

function showSettings() {
  const { version, checksum, test_checksum } = study.record;
  find("#settings-text").textContent =
    `Save this as study.toml and run tpgr compare DATA --config study.toml. Made by tpgr ${version} in ` +
    `${formatSeconds(study.seconds)}, from data with checksum ${checksum}` +
    (test_checksum ? ` and a test log with checksum ${test_checksum}.` : ".");
  find("#config").textContent = study.record.config;
}

const tuned = Object.entries(study.methods).filter(([, method]) => method.tuning);
const optionalSections = [
  ["#depth-sweep", study.sweeps.depth, (sweep) => showSweep("depth", sweep)],
  ["#tree-sweep", study.sweeps.tree, (sweep) => showSweep("tree", sweep)],
  ["#streaks", study.streaks.length && study.streaks, plotStreaks],
  ["#tuning", tuned.length && tuned, (methods) => find("#tuning .scroll").append(makeTuningTable(methods))],
  ["#tree", study.tree, browseTree],
];
// Set before any chart is drawn, because hiding a section widens its neighbor.
for (const [selector, content] of optionalSections) find(selector).hidden = !content;
showHeader();
showResults();
for (const [, content, show] of optionalSections) if (content) show(content);
showSettings();
