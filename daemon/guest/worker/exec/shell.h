/* The image's shells. The caller frees each path; NULL means that there is none. */
#pragma once

/* bash, else sh. It is looked for at each command, since one may be installed at any time. */
char *shell_find(const char *search_path);

/* The shell from a user's passwd entry, if it can be a login shell; else the above. */
char *shell_find_for_login(const char *entry, const char *search_path);
