// Redirect a URL without the current base path, such as a bookmark from an earlier run.
// The base path comes from localStorage, which unlike a cookie is isolated by port.

{
  const { basePath } = localStorage;
  if (basePath && !location.pathname.startsWith(`${basePath}/`)) {
    const url = new URL(location.href);
    url.pathname = basePath + url.pathname.replace(/^\/~[^/]*/, "");
    location.replace(url);
  }
}
