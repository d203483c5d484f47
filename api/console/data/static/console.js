// Conveniences only: every page works without this file.

// While a page has [data-poll], its [data-live] parts are fetched again. Once it has none, it is reloaded.
async function poll(wait) {
  await new Promise((resolve) => setTimeout(resolve, wait));
  if (document.hidden) return poll(1000);
  const reply = await fetch(location.href).catch(() => null);
  if (!reply || reply.status === 429 || reply.status >= 500) return poll(5000);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!fresh.querySelector("[data-poll]")) return location.reload();
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    const inUse = part.contains(document.activeElement);
    if (next && !inUse && next.innerHTML !== part.innerHTML) part.replaceChildren(...next.childNodes);
  }
  poll(Math.min(wait * 1.5, 1500));
}
if (document.querySelector("[data-poll]")) poll(200);

// Files can be dropped anywhere on the page, which would otherwise be left for the file.
const drop = document.querySelector(".drop");
if (drop) {
  const input = drop.querySelector("input");
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    drop.classList.add("over");
  });
  addEventListener("dragleave", () => drop.classList.remove("over"));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    drop.classList.remove("over");
    const all = new DataTransfer();
    for (const file of [...input.files, ...event.dataTransfer.files]) all.items.add(file);
    input.files = all.files;
  });
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard; // It is there only on HTTPS and localhost.
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
  });
}

// A second click on a slow form would start a second job.
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), 30000);
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});
