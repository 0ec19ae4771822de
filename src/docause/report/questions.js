// The reader's answers to the questions of order, as the lines of a knowledge file.
const form = document.getElementById("questions");
const lines = document.getElementById("knowledge");
const save = document.getElementById("save");

// Whether no order fits all answers: those that start at no other's end are peeled off in turn.
function circular(answers) {
  const later = new Set(answers.map((answer) => answer.dataset.later));
  const rest = answers.filter((answer) => later.has(answer.dataset.earlier));
  return rest.length > 0 && (rest.length === answers.length || circular(rest));
}

function collect() {
  const answers = [...form.querySelectorAll("input[data-earlier]:checked")];
  const conflict = circular(answers);
  lines.textContent = answers.map((answer) => `${answer.value}\n`).join("");
  lines.hidden = !answers.length;
  document.getElementById("conflict").hidden = !conflict;
  save.disabled = conflict || !answers.length;
}

form.addEventListener("change", collect);
addEventListener("pageshow", collect); // a browser restores the choices after a reload
save.addEventListener("click", () => {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([lines.textContent], { type: "text/plain;charset=utf-8" }));
  link.download = save.dataset.name;
  link.click();
});
