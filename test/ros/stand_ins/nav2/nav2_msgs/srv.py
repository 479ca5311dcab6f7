"""A service needs compiled type support, so this one borrows SetBool's."""

from std_srvs.srv import SetBool as ManageLifecycleNodes

ManageLifecycleNodes.Request.command = ManageLifecycleNodes.Request.data
ManageLifecycleNodes.Request.STARTUP = True
