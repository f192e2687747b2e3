// The study's data, and DOM and formatting helpers for the other scripts.
const study = JSON.parse(document.getElementById("study").textContent);
const settings = study.record.settings;
const tiring = settings.simulator === "tiring";
const simulatorRewardName = tiring ? "Total reward of a session" : "Reward per step";
// A next-item or date split has no reward, so its first metric is charted instead.
const nextItemMetrics = Object.keys(study.targets ?? {})
  .flatMap((group) => ["ndcg", "hr", "mrr"].map((metric) => `${group}_${metric}@${settings.k}`));
const [primaryMetric = "reward"] = nextItemMetrics;
const rewardName = study.targets ? primaryMetric : simulatorRewardName;

const find = (selector) => document.querySelector(selector);
const getColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** String children become text nodes, so user text is never parsed as markup. */
function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

function createToggleButton(pressed, onclick, ...children) {
  const button = createElement("button", { type: "button", onclick }, ...children);
  button.setAttribute("aria-pressed", pressed);
  return button;
}

/** Adds a radio group of buttons to `container`. Calls `onSelect` with the selected index, initially 0. */
function addRadioGroup(container, labels, onSelect) {
  const select = (selected) => {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === selected));
    onSelect(selected);
  };
  const buttons = labels.map((label, index) => createToggleButton(false, () => select(index), label));
  container.append(...buttons);
  container.hidden = labels.length < 2;
  select(0);
}

const formatCount = (value) => value.toLocaleString("en-US");
const formatBrief = (value) => formatCount(Number(value.toPrecision(value < 1 ? 2 : 3)));
const formatReward = (value) => value.toFixed(tiring && !study.targets ? 2 : 4).replace("-", "−");
const formatSigned = (value) => (value > 0 ? "+" : "") + formatReward(value);
const formatSeconds = (value) => (value < 0.05 ? "< 0.1 s" : `${value.toFixed(1)} s`);
const formatMicroseconds = (value) => `${formatBrief(value)} µs`;

/** Returns the methods with a result at index `alpha`, each with its name and color family. */
function getResultsAt(standings, alpha) {
  return Object.entries(standings.methods)
    .filter(([, method]) => alpha < method.by_alpha.length)
    .map(([name, method]) => {
      const result = method.by_alpha[alpha];
      const ours = name.startsWith("tpgr") && settings.methods.includes(name);
      return { ...result, reward: result[primaryMetric], name, family: ours ? "ours" : result.curve.length ? "reinforcement" : "other" };
    });
}

const sortByReward = (results) => [...results].sort((a, b) => b.reward.mean - a.reward.mean);
const getInterval = ({ mean, ci95 }) => [mean - (ci95 ?? 0), mean + (ci95 ?? 0)];
