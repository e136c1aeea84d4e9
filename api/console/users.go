package console

import (
	"cmp"
	"errors"
	"slices"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/refusal"
)

const usersPath = "/ui/users"

// offeredTags have a box on the form. A user's other tags stay as they are.
var offeredTags = []auth.Tag{auth.Administrator, auth.Monitoring, auth.Policymaker, auth.Management}

func (c *console) serveUsers() {
	s := section{c, "users", tagged(auth.Administrator)}
	s.get(usersPath, listUsers)
	s.form("/ui/users/new", showNewUser, createUser)
	s.get("/ui/user", withUser(func(v *visit, u user) error { return render(v, "user", spell(u.Name), u) }))
	s.form("/ui/user/edit", withUser(showEditUser), withUser(editUser))
	s.form("/ui/user/delete", withUser(askToDeleteUser), withUser(deleteUser))
	s.form("/ui/user/permissions", withUser(showPermissions), withUser(setPermissions))
	s.form("/ui/user/revoke", withUser(askToRevoke), withUser(revoke))
}

// user leaves out the password's hash, so that no template can show it.
type user struct {
	Name        string
	Tags        []auth.Tag
	HasPassword bool
	Permissions []auth.Permission
}

func (v *visit) users() ([]user, error) {
	users, err := v.broker.Users(v.ctx, v.who)
	if err != nil {
		return nil, err
	}
	permissions, err := v.broker.Permissions(v.ctx, v.who)
	byUser := map[string][]auth.Permission{}
	for _, p := range permissions {
		byUser[p.User] = append(byUser[p.User], p)
	}
	all := make([]user, len(users))
	for i, u := range users {
		all[i] = user{u.Name, u.Tags, u.PasswordHash != "", byUser[u.Name]}
	}
	return all, err
}

func (v *visit) findUser(name string) (user, error) {
	all, err := v.users()
	if i := slices.IndexFunc(all, func(u user) bool { return u.Name == name }); i >= 0 {
		return all[i], err
	}
	return user{}, cmp.Or(err, refusal.New(refusal.NotFound, "there is no user '%s'", name))
}

func withUser(h func(*visit, user) error) handler {
	return func(v *visit) error {
		u, err := v.findUser(v.name("user"))
		if err != nil {
			return err
		}
		return h(v, u)
	}
}

func (v *visit) userLink(name string) string { return v.link("/ui/user", "user", name) }

func listUsers(v *visit) error {
	all, err := v.users()
	if err != nil {
		return err
	}
	return render(v, "users", "Users", pageOf(v, all, func(u user) string { return u.Name }))
}

// The template's data is the name of the user, or "" for a new one.
func showNewUser(v *visit) error { return render(v, "user_edit", "New user", "") }

func showEditUser(v *visit, u user) error {
	for _, tag := range u.Tags {
		v.form.suggest(string(tag), "on")
	}
	return render(v, "user_edit", "Change password or tags", u.Name)
}

func createUser(v *visit) error {
	name := v.form.required("name")
	if _, err := v.findUser(name); err == nil {
		return taken("user", name)
	}
	if v.form.Value("password") == "" {
		v.form.check("password", errors.New("this is needed"))
	}
	return v.done(v.saveUser(user{Name: name}), v.userLink(name), "Created the user. They need permissions before they can connect.")
}

func editUser(v *visit, u user) error {
	return v.done(v.saveUser(u), v.userLink(u.Name), "Saved the user.")
}

func (v *visit) saveUser(old user) (err error) {
	f, u := v.form, auth.User{Name: old.Name}
	u.Tags = slices.DeleteFunc(slices.Clone(old.Tags), func(tag auth.Tag) bool { return slices.Contains(offeredTags, tag) })
	for _, tag := range offeredTags {
		if f.checked(string(tag)) {
			u.Tags = append(u.Tags, tag)
		}
	}
	if f.Value("password") != f.Value("again") {
		f.check("password", errors.New("the two passwords differ"))
	}
	switch {
	case f.err != nil:
		return f.err
	case f.Value("password") == "":
		return v.broker.SetTags(v.ctx, v.who, u.Name, u.Tags)
	}
	if u.PasswordHash, u.Algorithm, err = v.broker.HashPassword(v.ctx, v.who, f.Value("password")); err != nil {
		return inField("password", err)
	}
	_, err = v.broker.PutUser(v.ctx, v.who, u)
	return err
}

func askToDeleteUser(v *visit, u user) error {
	q := question{
		Title: "Delete this user?", Consequence: "Their permissions are deleted, and their connections are closed.",
		Facts: []fact{{Name: "User", Value: spell(u.Name)}}, Button: "Delete the user", Back: v.userLink(u.Name),
	}
	if u.Name == v.who.Name() {
		q.Consequence += " This is you, so you will be logged out for good."
	}
	return v.ask(q)
}

func deleteUser(v *visit, u user) error {
	return v.done(v.broker.DeleteUser(v.ctx, v.who, u.Name), v.link(usersPath), "Deleted the user "+spell(u.Name)+".")
}

type permissionsPage struct {
	User   string
	VHosts []option
}

func showPermissions(v *visit, u user) error {
	p := auth.Permission{VHost: cmp.Or(v.name("in"), v.vhost), Configure: ".*", Write: ".*", Read: ".*"}
	if i := slices.IndexFunc(u.Permissions, func(has auth.Permission) bool { return has.VHost == p.VHost }); i >= 0 {
		p = u.Permissions[i]
	}
	v.form.suggest("in", spell(p.VHost), "configure", spell(p.Configure), "write", spell(p.Write), "read", spell(p.Read))
	page := permissionsPage{User: u.Name}
	for _, h := range v.vhosts {
		page.VHosts = append(page.VHosts, option{spell(h.Name), spell(h.Name)})
	}
	return render(v, "permissions", "Set permissions", page)
}

func setPermissions(v *visit, u user) error {
	pattern := func(field string) string { return unspell(v.form.text(field)) }
	p := auth.Permission{User: u.Name, VHost: v.form.name("in"), Configure: pattern("configure"), Write: pattern("write"), Read: pattern("read")}
	_, err := v.broker.PutPermission(v.ctx, v.who, p)
	return v.done(err, v.userLink(u.Name), "The permissions are in force.")
}

func askToRevoke(v *visit, u user) error {
	return v.ask(question{
		Title: "Revoke these permissions?", Consequence: "The user's connections to the virtual host are closed.",
		Facts:  []fact{{Name: "User", Value: spell(u.Name)}, {Name: "Virtual host", Value: spell(v.name("in"))}},
		Button: "Revoke the permissions", Back: v.userLink(u.Name),
	})
}

func revoke(v *visit, u user) error {
	return v.done(v.broker.DeletePermission(v.ctx, v.who, u.Name, v.name("in")), v.userLink(u.Name), "Revoked the permissions.")
}
