/*
 * The one account that a sandbox is given if its `user` names it and its image lacks it. Its uid
 * and its gid are the first number, from ADDED_USER_FIRST_ID on, that is no user's uid.
 */
#pragma once

#define ADDED_USER "user"
#define ADDED_USER_HOME "/home/user"
#define ADDED_USER_FIRST_ID 1000
/* If all of these are taken, it is not added. */
#define ADDED_USER_ID_COUNT 64
