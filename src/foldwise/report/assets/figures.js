const dialog = document.querySelector("dialog");

for (const figure of document.querySelectorAll("figure")) {
  const image = figure.querySelector("img");
  const saveLink = figure.querySelector("a[download]");
  saveLink.href = image.src;
  figure.querySelector("button").addEventListener("click", () => {
    dialog.querySelector("img")?.remove();
    dialog.append(image.cloneNode());
    Object.assign(dialog.querySelector("a"), { href: saveLink.href, download: saveLink.download });
    dialog.showModal();
  });
}
dialog.addEventListener("click", (event) => {
  if (!event.target.closest("form")) dialog.close();
});

// Remove the index link if the page was moved out of its results directory.
const backLink = document.getElementById("back");
if (backLink && !decodeURIComponent(location.pathname).endsWith(`/${backLink.dataset.study}/report.html`)) backLink.remove();
