// Runs one session against the server's API. Catalog text is set only as textContent, which prevents XSS.
const MAX_BRANCHES_DRAWN = 64;
const SHORTCUTS = { l: "like", d: "dislike", s: "skip" };

const getElement = (id) => document.getElementById(id);
const cloneTemplate = (id) => getElement(id).content.firstElementChild.cloneNode(true);
const formatPercent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 }).format;

const titles = new Map();
let apiKey = ""; // Kept only in memory, so that it is discarded with the tab.
let ratings; // The rating that each button sends.
let session;
let impression; // The item that awaits feedback, with its decision id.
let pendingSteps = []; // Steps still to run. A failure leaves them here for "Try again".
let isBusy = false;

async function callApi(path, body) {
  const headers = apiKey ? { Authorization: `Bearer ${apiKey}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error), { status: response.status });
  return reply;
}

function showError(error) {
  const needsKey = error?.status === 401;
  getElement("key-form").hidden = !needsKey;
  getElement("error").hidden = !error || (needsKey && !apiKey);
  getElement("error-text").textContent = error?.status ? error.message : `No response from the server: ${error?.message}`;
  if (needsKey) getElement("key").select();
}

async function runSteps(steps) {
  if (isBusy) return;
  isBusy = true;
  pendingSteps = steps;
  try {
    for (; pendingSteps.length > 0; pendingSteps.shift()) await pendingSteps[0]();
    showError(null);
  } catch (error) {
    showError(error);
  }
  isBusy = false;
}

function makeStepRow({ child, children, probability }, level) {
  const row = cloneTemplate("step");
  row.querySelector(".label").textContent = `Level ${level + 1}: branch ${child + 1} of ${children}`;
  const drawn = Math.min(children, MAX_BRANCHES_DRAWN);
  const marks = Array.from({ length: drawn }, () => document.createElement("i"));
  marks[Math.floor((child * drawn) / children)].className = "taken";
  row.querySelector(".branches").append(...marks);
  row.querySelector("meter").value = probability;
  row.querySelector("b").textContent = formatPercent(probability);
  return row;
}

function getReactionLabel(rating) {
  if (rating === null) return "skipped";
  return rating === ratings.like ? "liked" : "disliked";
}

function makeHistoryRow({ item, rating }) {
  const row = cloneTemplate("entry");
  row.querySelector(".name").textContent = titles.get(item) ?? item;
  row.querySelector(".reaction").textContent = getReactionLabel(rating);
  row.querySelector(".reaction").classList.add(getReactionLabel(rating));
  return row;
}

async function startSession() {
  const model = await callApi("/v1/model");
  ratings = { like: model.highest, dislike: model.lowest, skip: null };
  // crypto.randomUUID is missing on plain HTTP except on loopback.
  session = `page-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  getElement("session").textContent = `Session ${session}`;
  getElement("model").textContent =
    `Model ${model.model} · ${model.items.toLocaleString("en")} items · explores ${formatPercent(model.explore)} of the time`;
}

async function showHistory() {
  const { history } = await callApi(`/v1/sessions/${session}`);
  const liked = history.filter(({ rating }) => rating === ratings.like).length;
  getElement("history").replaceChildren(...history.map(makeHistoryRow).reverse());
  getElement("summary").textContent =
    history.length > 0 ? `${liked} of ${history.length} liked, newest first.` : "React to an item, and the next one adapts.";
}

async function showNext() {
  const { decision, items: [next] } = await callApi("/v1/recommend", { session, k: 1, explain: true });
  impression = next && { decision, item: next.item };
  document.querySelector("main").hidden = false;
  getElement("impression").hidden = getElement("tree").hidden = !next;
  getElement("title").textContent = next ? next.title || next.item : "Nothing is left to show. Start a new session.";
  if (!next) return;
  titles.set(next.item, getElement("title").textContent);
  getElement("item").textContent = next.item;
  getElement("policy-probability").textContent = formatPercent(next.path.reduce((product, step) => product * step.probability, 1));
  getElement("probability").textContent = formatPercent(next.probability);
  getElement("path").replaceChildren(...next.path.map(makeStepRow));
}

function sendFeedback(reaction) {
  if (!impression) return;
  const feedback = { ...impression, rating: ratings[reaction] };
  runSteps([() => callApi("/v1/feedback", feedback), showHistory, showNext]);
}

const runNewSession = () => runSteps([startSession, showHistory, showNext]);

for (const reaction of Object.values(SHORTCUTS)) getElement(reaction).addEventListener("click", () => sendFeedback(reaction));
document.addEventListener("keydown", (event) => {
  const isUnmodified = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
  if (isUnmodified && event.target !== getElement("key") && event.key in SHORTCUTS) sendFeedback(SHORTCUTS[event.key]);
});
getElement("new-session").addEventListener("click", runNewSession);
getElement("retry").addEventListener("click", () => runSteps(pendingSteps));
getElement("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  apiKey = getElement("key").value.trim();
  runSteps(pendingSteps);
});
runNewSession();
