// Requests to the server.

// Resolves to the response's JSON. A rejection has `status` if the server responded.
export async function requestJson(method, path, body) {
  const content = body && {body: JSON.stringify(body), headers: {'Content-Type': 'application/json'}};
  const response = await fetch(`api/${path}`, {method, ...content});
  if (response.ok) return response.json();
  const {error = response.statusText} = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error), {status: response.status});
}

// Resolves to an img element once it has loaded. `variant` is 'full' or 'thumbnail'.
export function loadPicture(image, variant) {
  const path = `images/${image.id}/${variant}.jpg`;
  return new Promise((resolve, reject) => {
    const element = Object.assign(new Image(), {alt: image.name, src: `api/${path}`});
    element.onload = () => resolve(element);
    // An img element does not expose the error response, so request it again.
    element.onerror = () => requestJson('GET', path).catch(reject);
  });
}

export const sleep = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
