FROM sandboxd/base
