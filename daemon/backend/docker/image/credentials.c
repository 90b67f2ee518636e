#include "daemon/backend/docker/image/credentials.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/backend/docker/api/cli_config.h"
#include "daemon/backend/docker/api/reply.h"
#include "daemon/backend/docker/image/credential_helper.h"
#include "daemon/settings/image_name.h"
#include "protocol/base64.h"

#define HUB_SERVER "https://index.docker.io/v1/"
#define TOKEN_USER "<token>"

struct search {
    json_t *config;
    struct error *problem; /* the first */
};

static void note(struct search *search, struct error *problem)
{
    if (search->problem)
        error_free(problem);
    else
        search->problem = problem;
}

/* What Docker files a registry under, given a host or, as older versions wrote, a URL. */
static char *server_of(const char *address)
{
    const char *scheme = strstr(address, "://");
    const char *start = scheme ? scheme + strlen("://") : address;
    AUTO_FREE char *host = xstrndup(start, strcspn(start, "/"));

    /* Docker Desktop keeps tokens that are for no registry below the Hub's key. */
    if (!strncmp(address, HUB_SERVER, strlen(HUB_SERVER)))
        return xstrdup(address);
    if (!strcmp(host, IMAGE_NAME_HUB) || !strcmp(host, "index." IMAGE_NAME_HUB) ||
        !strcmp(host, "registry-1." IMAGE_NAME_HUB))
        return xstrdup(HUB_SERVER);
    return TAKE(host);
}

static const json_t *entry_for(json_t *entries, const char *server)
{
    const char *key;
    json_t *entry = json_object_get(entries, server);

    if (entry)
        return entry;
    json_object_foreach(entries, key, entry) {
        AUTO_FREE char *candidate = server_of(key);

        if (!strcasecmp(candidate, server))
            return entry;
    }
    return NULL;
}

static void set_unless_empty(json_t *login, const char *key, const char *value)
{
    if (*value)
        json_object_set_new(login, key, json_string(value));
}

static bool add_encoded(json_t *login, const char *encoded)
{
    AUTO_FREE char *pair = xstrdup(encoded);
    size_t size;

    if (!base64_decode(pair, strlen(pair), (uint8_t *)pair, &size))
        return false;
    pair[size] = '\0';

    char *password = pair;

    set_unless_empty(login, "username", strsep(&password, ":"));
    if (password)
        set_unless_empty(login, "password", password);
    return password != NULL;
}

static void add_from_file(struct search *search, const char *server, json_t *login)
{
    static const char *const fields[] = {"username", "password", "identitytoken", "registrytoken"};
    const json_t *entry = entry_for(json_object_get(search->config, "auths"), server);
    const char *encoded = reply_string(entry, "auth");

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        set_unless_empty(login, fields[i], reply_string(entry, fields[i]));
    if (*encoded && !add_encoded(login, encoded)) {
        json_object_clear(login);
        note(search,
             error_new(ERROR_INTERNAL,
                       "the `auth` of %s in config.json is not USER:PASSWORD in base64", server));
    }
}

static void add_from_helper(struct search *search, const char *server, json_t *login)
{
    const char *own =
        json_string_value(entry_for(json_object_get(search->config, "credHelpers"), server));
    const char *helper = own ? own : reply_string(search->config, "credsStore");
    json_auto_t *answer = NULL;

    if (*helper)
        note(search, credential_helper_ask(helper, "get", server, &answer));

    const char *user = reply_string(answer, "Username");
    bool is_token = !strcmp(user, TOKEN_USER);

    set_unless_empty(login, "username", is_token ? "" : user);
    set_unless_empty(login, is_token ? "identitytoken" : "password",
                     reply_string(answer, "Secret"));
}

/* A new object, which is empty if there are no credentials. */
static json_t *login_for(struct search *search, const char *server)
{
    json_t *login = xcheck(json_object());

    add_from_helper(search, server, login);
    if (json_object_size(login) == 0)
        add_from_file(search, server, login);
    if (json_object_size(login) > 0)
        set_unless_empty(login, "serveraddress", server);
    return login;
}

static void add_logins(struct search *search, json_t *by_address, json_t *logins)
{
    const char *address;
    json_t *unused;

    json_object_foreach(by_address, address, unused) {
        AUTO_FREE char *server = server_of(address);
        json_auto_t *login = json_object_get(logins, server) ? NULL : login_for(search, server);

        if (json_object_size(login) > 0)
            json_object_set(logins, server, login);
    }
}

static json_t *all_logins(struct search *search)
{
    const char *store = reply_string(search->config, "credsStore");
    json_t *logins = xcheck(json_object());
    json_auto_t *stored = NULL;

    if (*store)
        note(search, credential_helper_ask(store, "list", "", &stored));
    add_logins(search, stored, logins);
    add_logins(search, json_object_get(search->config, "credHelpers"), logins);
    add_logins(search, json_object_get(search->config, "auths"), logins);
    return logins;
}

/* The engine takes the alphabet for URLs, with padding. */
static char *header_of(const char *name, const json_t *value)
{
    AUTO_FREE char *text = xcheck(json_dumps(value, JSON_COMPACT));
    AUTO_FREE char *encoded = xcalloc(1, base64_encoded_size(strlen(text)) + 1);

    base64_encode((const uint8_t *)text, strlen(text), encoded);
    for (char *at = encoded; (at = strpbrk(at, "+/"));)
        *at = *at == '+' ? '-' : '_';
    return xasprintf("%s: %s", name, encoded);
}

json_t *credentials_find(const char *registry)
{
    struct search search = {0};

    search.problem = cli_config_load(&search.config);

    AUTO_FREE char *server = registry ? server_of(registry) : NULL;
    json_auto_t *value = server ? login_for(&search, server) : all_logins(&search);
    AUTO_FREE char *header = header_of(server ? "X-Registry-Auth" : "X-Registry-Config", value);
    AUTO_ERROR struct error *problem = search.problem;

    json_decref(search.config);
    return xcheck(
        json_pack("{ss ss*}", "header", header, "problem", problem ? problem->message : NULL));
}
