const layout = JSON.parse(document.querySelector("#layout").textContent);
const newPost = document.querySelector("#new-post");
const posts = document.querySelector("#posts");
const error = document.querySelector("#error");

async function api(path, body) {
  const response = await fetch(`/api/${path}`, {
    method: body ? "POST" : "GET",
    headers: {
      "Content-Type": "application/json",
      "X-CSRFToken": newPost.elements.csrfmiddlewaretoken.value,
    },
    body: body && JSON.stringify(body),
  });
  if (response.status === 400) throw new Error(Object.values(await response.json()).join(" "));
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
  return response.json();
}

async function reporting(action) {
  error.hidden = true;
  try {
    await action();
  } catch (problem) {
    error.textContent = problem.message;
    error.hidden = false;
  }
}

function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    reporting(async () => {
      await action(new FormData(form));
      form.reset();
    });
  });
}

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// BigInt, because a Number holds only 53 of the bits.
function drawParts(id) {
  let rest = BigInt(id);
  return layout.parts.toReversed().map(([name, width]) => {
    const value = BigInt.asUintN(width, rest);
    rest >>= BigInt(width);
    const bits = [...value.toString(2).padStart(width, "0")];
    const shown = name === "time"
      ? new Date(layout.epoch + Number(value) * layout.tickMs).toISOString()
      : `${value}`;
    const part = element(
      "div",
      `part ${name}`,
      element("div", "bits", ...bits.map((bit) => element("i", bit === "1" ? "on" : ""))),
      element("span", "", `${name} `, element("b", "", shown)),
    );
    part.style.flexGrow = width;
    return part;
  }).reverse();
}

function drawComment(comment) {
  return element("li", "", element("span", "", comment.text), element("span", "id", comment.id));
}

function drawPost(post) {
  const card = document.querySelector("#post").content.firstElementChild.cloneNode(true);
  const tags = post.tags.map((id) => newPost.querySelector(`[value="${id}"]`)?.parentNode.textContent);
  card.querySelector(".text").textContent = post.text;
  card.querySelector(".byline").textContent = [post.author_name ?? "guest", ...tags].join(" · ");
  Object.assign(card.querySelector(".id"), { textContent: post.id, href: `/api/posts/${post.id}/` });
  card.querySelector(".parts").append(...drawParts(post.id));
  card.querySelector(".comments").append(...post.comments.map(drawComment));
  onSubmit(card.querySelector("form"), async (data) => {
    const comment = await api("comments/", { post: post.id, text: data.get("text") });
    card.querySelector(".comments").append(drawComment(comment));
  });
  return card;
}

onSubmit(newPost, async (data) => {
  posts.prepend(drawPost(await api("posts/", { text: data.get("text"), tags: data.getAll("tags") })));
});
reporting(async () => posts.append(...(await api("posts/")).results.map(drawPost)));
