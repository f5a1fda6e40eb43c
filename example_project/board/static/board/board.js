const layout = JSON.parse(document.querySelector("#layout").textContent);
const newPost = document.querySelector("#new-post");
const posts = document.querySelector("#posts");
const older = document.querySelector("#older");

async function api(url, body) {
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: {
      "Content-Type": "application/json",
      // From the cookie, since logging in changes the token.
      "X-CSRFToken": csrfToken(),
    },
    body: body && JSON.stringify(body),
    cache: "no-store", // Otherwise Back would show the list as it first was.
  }).catch(() => {
    throw new Error("The server cannot be reached. Check your connection, and try again.");
  });
  if (response.status === 400) throw new Error(Object.values(await response.json()).join(" "));
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
  return response.json();
}

function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

// One request at a time for each form, with any error shown beside it.
function onSubmit(form, action) {
  const button = form.querySelector("button");
  const error = Object.assign(element("p", "error"), { role: "alert", hidden: true });
  form.append(error);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.disabled) return;
    button.disabled = error.hidden = true;
    const data = new FormData(form);
    const input = form.elements.text ?? {};
    const sent = input.value;
    input.value = ""; // The next text can be typed while this one is on its way.
    try {
      await action(data);
      if (!input.value) form.reset();
    } catch (problem) {
      input.value = `${sent} ${input.value}`.trim();
      Object.assign(error, { textContent: problem.message, hidden: false });
      error.scrollIntoView({ block: "nearest" });
    }
    button.disabled = false;
  });
}

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// BigInt, because a Number holds only 53 of the bits.
function split(id) {
  let rest = BigInt(id);
  return layout.parts.toReversed().map(([name, width]) => {
    const value = BigInt.asUintN(width, rest);
    rest >>= BigInt(width);
    const shown = name === "time"
      ? new Date(layout.epoch + Number(value) * layout.tickMs).toISOString()
      : `${value}`;
    return { name, bits: [...value.toString(2).padStart(width, "0")], shown };
  }).reverse();
}

function drawBits(id) {
  const unused = 64 - layout.parts.reduce((sum, [, width]) => sum + width, 0);
  const parts = [{ name: "unused", bits: Array(unused).fill("0") }, ...split(id)];
  return parts.flatMap(({ name, bits }) =>
    bits.map((bit) => element("i", bit === "1" ? `${name} on` : name)));
}

function drawLabels(id) {
  return split(id).map(({ name, shown }) => element("span", name, `${name} `, element("b", "", shown)));
}

function drawComment(comment) {
  const labels = element("div", "labels", ...drawLabels(comment.id));
  return element("li", "", element("span", "", comment.text), element("span", "id", comment.id), labels);
}

function drawPost(post) {
  const card = document.querySelector("#post").content.firstElementChild.cloneNode(true);
  card.querySelector(".text").textContent = post.text;
  card.querySelector(".byline").textContent = [post.author_name ?? "guest", ...post.tag_names].join(" · ");
  Object.assign(card.querySelector(".id"), { textContent: post.id, href: `/api/posts/${post.id}/` });
  card.querySelector(".bits").append(...drawBits(post.id));
  card.querySelector(".labels").append(...drawLabels(post.id));
  card.querySelector(".comments").append(...post.comments.map(drawComment));
  onSubmit(card.querySelector("form"), async (data) => {
    const comment = await api("/api/comments/", { post: post.id, text: data.get("text") });
    card.querySelector(".comments").append(drawComment(comment));
  });
  return card;
}

// A post that is sent while the list loads can come back in both answers.
function isNew(post) {
  return !posts.querySelector(`.id[href="/api/posts/${post.id}/"]`);
}

onSubmit(newPost, async (data) => {
  const post = await api("/api/posts/", { text: data.get("text"), tags: data.getAll("tags") });
  if (isNew(post)) posts.prepend(drawPost(post));
});

let nextPage = "/api/posts/";
onSubmit(older, async () => {
  const page = await api(nextPage);
  posts.append(...page.results.filter(isNew).map(drawPost));
  nextPage = page.next;
  older.hidden = !nextPage;
});
older.requestSubmit();

const newNote = document.querySelector("#new-note");
newNote.addEventListener("submit", () => {
  newNote.elements.csrfmiddlewaretoken.value = csrfToken();
  newNote.querySelector("button").disabled = true;
});
addEventListener("pageshow", () => (newNote.querySelector("button").disabled = false));
