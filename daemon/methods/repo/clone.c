/*
 * clone_repo. It fetches one commit into a new repository, which so gets no later one. Where the
 * server will not give that commit by name, it is fetched from a whole copy in the scratch folder.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/methods/repo/clone_source.h"
#include "daemon/methods/repo/git.h"
#include "daemon/policy/policy.h"
#include "daemon/tunnel/proxy.h"

/* All history. To name a depth rules out the dumb protocol, whose packs hold later commits too. */
#define WHOLE_DEPTH "--depth=2147483647"
#define FETCH_GOAL "fetch the repository"

struct clone {
    struct sequence *sequence;
    struct clone_source source;
    const char *commit;
    struct proxy_pass *pass;
    json_t *variables;
    char *copy; /* where the whole copy is, if one is needed */
};

static void on_resolved(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    AUTO_FREE char *commit = git_object_name(outcome);

    (void)state;
    if (!commit) {
        sequence_fail(sequence, git_error("check the commit out", "git does not name it"));
        return;
    }
    sequence_forget_undo(sequence);
    sequence_answer(sequence, json_pack("{ss}", "commit", commit));
}

static void on_checked_out(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    (void)state;
    if (git_check(sequence, outcome, "git", "check the commit out"))
        git_run(sequence, (struct step){.argv = GIT("rev-parse", "HEAD")}, on_resolved);
}

static void check_out(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct clone *clone = state;

    proxy_pass_free(TAKE(clone->pass));
    if (git_check(sequence, outcome, "git", FETCH_GOAL))
        git_run(sequence,
                (struct step){.argv = GIT("checkout", "-q", "--detach", GIT_BASE_REF, "--")},
                on_checked_out);
}

/* A local source may be another user's, and what serves it does not inherit our configuration. */
static const char *server_option(const struct clone *clone)
{
    return clone->source.is_remote ? "--upload-pack=git-upload-pack"
                                   : "--upload-pack=git -c 'safe.directory=*' upload-pack";
}

/*
 * With a ref to store it in, the tags of its history come along. Git can overlook those whose
 * commits it has just unpacked, so they are kept in their pack.
 */
static void fetch(struct clone *clone, const char *from, const char *name, sequence_next *next)
{
    AUTO_FREE char *refspec = xasprintf("%s:" GIT_BASE_REF, name);
    struct step step = {.argv = GIT("-c", "fetch.unpackLimit=1", "fetch", "-q", WHOLE_DEPTH,
                                    server_option(clone), "--", from, refspec),
                        .env = clone->variables};

    git_run(clone->sequence, step, next);
}

static void on_found_in_copy(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct clone *clone = state;

    if (git_check(sequence, outcome, "git", "find that commit, branch or tag"))
        fetch(clone, clone->copy, GIT_BASE_REF, check_out);
}

static void on_copied(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct clone *clone = state;
    AUTO_FREE char *commit = xasprintf("%s^{commit}", clone->commit);

    if (git_check(sequence, outcome, "git", FETCH_GOAL))
        git_run(sequence,
                (struct step){
                    .argv = GIT("--git-dir", clone->copy, "update-ref", GIT_BASE_REF, commit)},
                on_found_in_copy);
}

static void copy_whole(struct clone *clone)
{
    struct step step = {.argv = GIT("clone", "-q", "--mirror", server_option(clone), "--",
                                    clone->source.location, clone->copy),
                        .env = clone->variables};

    git_run(clone->sequence, step, on_copied);
}

static void on_fetched(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    if (outcome->succeeded)
        check_out(sequence, state, outcome);
    else if (git_check_ran(sequence, outcome, "git"))
        copy_whole(state);
}

static void fetch_directly(struct clone *clone)
{
    /* These would mean something else in a refspec. */
    if (strpbrk(clone->commit, ":*^") || *clone->commit == '+')
        copy_whole(clone);
    else
        fetch(clone, clone->source.location, clone->commit, on_fetched);
}

static void on_pass(void *context, const struct error *error, const char *url)
{
    struct clone *clone = context;

    if (error) {
        sequence_fail(clone->sequence, error_copy(error));
        return;
    }
    json_object_update_new(clone->variables,
                           json_pack("{ss ss ss ss}", "http_proxy", url, "https_proxy", url,
                                     "no_proxy", "", "NO_PROXY", ""));
    fetch_directly(clone);
}

static void on_initialised(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct clone *clone = state;
    struct sandbox *sandbox = sequence_sandbox(sequence);

    if (!git_check(sequence, outcome, "git", "make a repository"))
        return;
    if (clone->source.is_remote && strcmp(sandbox_lease(sandbox)->settings->network, "none") == 0)
        clone->pass =
            proxy_pass_new(sandbox_proxy(sandbox), &clone->source.destination,
                           caller_is_trusted(call_caller(sequence_call(sequence))), on_pass, clone);
    else
        fetch_directly(clone);
}

static void initialise(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    (void)state;
    (void)outcome;
    git_run(sequence, (struct step){.argv = GIT("init", "-q")}, on_initialised);
}

static void announce(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    (void)state;
    (void)outcome;
    git_announce_change(sequence, "clone_repo", initialise);
}

static void on_listed(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const char *path = git_path(sequence);

    if (step_is_missing(outcome)) {
        sequence_add_undo(sequence, &(struct step){OPERATION_REMOVE, .path = path});
        sequence_run(sequence, &(struct step){OPERATION_MAKE_DIR, .path = path}, announce);
    } else if (outcome->error) {
        sequence_fail(sequence, git_error("clone", outcome->error->message));
    } else if (outcome->out.size > 0) {
        sequence_fail(sequence,
                      git_error("clone", "the folder is not empty; name another in `path`"));
    } else {
        sequence_add_undo(
            sequence,
            &(struct step){.argv = WORDS("find", ".", "-mindepth", "1", "-delete"), .cwd = path});
        announce(sequence, state, outcome);
    }
}

/* This comes first, since to undo needs more tools than git. */
static void on_git_found(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct step list = {OPERATION_LIST_DIR, .path = git_path(sequence), .may_fail = true};

    (void)state;
    if (git_check(sequence, outcome, "git", "run git"))
        sequence_run(sequence, &list, on_listed);
}

static void begin(struct sequence *sequence, void *state)
{
    struct clone *clone = state;
    const char *workdir = container_info(sandbox_container(sequence_sandbox(sequence)))->workdir;
    struct command_record *record = sequence_record(sequence, "clone_repo");
    AUTO_FREE char *shown = clone_source_show(&clone->source);

    command_record_add_word(record, shown);
    command_record_add_word(record, clone->commit);
    clone->sequence = sequence;
    clone->copy = xasprintf("%s/copy", sequence_scratch(sequence, NULL));
    if (*clone->source.location == '.') {
        AUTO_FREE char *relative = clone->source.location;

        clone->source.location = xasprintf("%s/%s", workdir, relative);
    }
    sequence_run(sequence, &(struct step){.argv = WORDS("git", "--version"), .cwd = "/"},
                 on_git_found);
}

static void release(void *state)
{
    struct clone *clone = state;

    proxy_pass_free(clone->pass);
    json_decref(clone->variables);
    free(clone->source.location);
    free(clone->copy);
    free(clone);
}

static struct error *check_host(const struct call *call, const struct config *config,
                                const struct destination *destination)
{
    bool is_usual = destination->port == 80 || destination->port == 443;
    AUTO_FREE char *host = is_usual ? xstrdup(destination->host)
                                    : xasprintf("%s:%d", destination->host, destination->port);

    return policy_check_clone_host(config->policy, call_caller(call), host);
}

struct call_status method_clone_repo(struct call *call, void *context)
{
    static const struct sequence_kind kind = {begin, release, .runs_commands = true};
    struct service *service = context;
    const char *commit = call_string(call, "commit", "");
    struct clone_source source;
    struct error *error;

    if ((error = git_check_word(call, "repo")) || (error = git_check_word(call, "commit")))
        return call_fail(call, error);
    if (!clone_source_parse(call_string(call, "repo", NULL), &source))
        return call_fail(call, error_param(ERROR_INVALID_PARAMS, "repo",
                                           "`repo` must be owner/name, an http or https URL, or a "
                                           "path that starts with /, . or ~"));
    if (source.is_remote && (error = check_host(call, service->config, &source.destination))) {
        free(source.location);
        return call_fail(call, error);
    }

    struct clone *clone = xmalloc(sizeof(*clone));
    *clone = (struct clone){NULL, source, *commit ? commit : "HEAD", .variables = git_variables()};
    return sequence_start(call, service, &kind, clone);
}
