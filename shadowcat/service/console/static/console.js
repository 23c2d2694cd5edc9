// Comforts only. Every page works without this, and the server checks the same.
"use strict";

// A second click would drop the reply to the first, which may hold a new key.
addEventListener("submit", ({ target: form }) => {
  if (form.method === "post") form.querySelector("button").disabled = true;
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("form button")) button.disabled = false;
});

addEventListener("change", ({ target: field }) => {
  if (!field.dataset.most) return;
  const bytes = [...field.files].reduce((sum, file) => sum + file.size, 0);
  field.setCustomValidity(bytes > field.dataset.most * 1e6 ? `These are over ${field.dataset.most} MB.` : "");
});
