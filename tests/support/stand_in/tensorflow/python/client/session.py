class BaseSession:
    def _do_run(self):
        pass
